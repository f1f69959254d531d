use fastrand::Rng;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::*;

fn any_text(random: &mut Rng) -> String {
    let words = [
        "@", ":", "/", "?", "&", "=", "%", "%40", "[", ",", "sslmode=", "a", "é", "😀",
    ];
    (0..random.usize(1..6))
        .map(|_| words[random.usize(..words.len())])
        .collect()
}

/// `user password database host:port...`, with `-` for what is not given.
fn summary(url: &str) -> String {
    let settings = Settings::parse(url).unwrap_or_else(|error| panic!("{url}: {error}"));
    let password = settings.config.get_password().map(String::from_utf8_lossy);
    let login = [settings.user(), password.as_deref(), settings.database()];
    let hosts = (settings.hosts().iter()).map(|host| format!(" {}:{}", host.name, host.port));
    login.map(|part| part.unwrap_or("-")).join(" ") + &hosts.collect::<String>()
}

#[test]
fn a_url_is_split_as_libpq_splits_it() {
    let cases = [
        ("db.test", "- - - db.test:5432"),
        ("me@db.test:1/shop", "me - shop db.test:1"),
        ("a.test:1,b.test/shop", "- - shop a.test:1 b.test:5432"),
        ("[::1]:1,[::2]/a@b", "- - a@b ::1:1 ::2:5432"),
        ("%2Frun%2Fpg/shop", "- - shop /run/pg:5432"),
        ("/shop?host=/run/pg&port=1", "- - shop /run/pg:1"),
        ("a.test:1/x?host=b.test&dbname=y", "- - y b.test:1"),
        ("?host=a.test,b.test&port=1", "- - - a.test:1 b.test:1"),
        ("?hostaddr=127.0.0.1", "- - - 127.0.0.1:5432"),
        ("db.test:1/x?user=me@corp", "me@corp - x db.test:1"),
        ("me:a@db.test/x?password=b@c", "me b@c x db.test:5432"),
        ("me:a?b#c:d+@db.test", "me a?b#c:d+ - db.test:5432"),
        ("me:a/b@db.test", "me a/b - db.test:5432"),
        ("me:1/b@db.test/x", "me 1/b x db.test:5432"),
    ];
    for (url, expected) in cases {
        assert_eq!(summary(&format!("postgresql://{url}")), expected);
    }
}

#[test]
fn each_parameter_of_libpq_is_taken_or_refused_by_name() {
    let taken = "application_name=a channel_binding=require client_encoding=UTF8 connect_timeout=0 \
        fallback_application_name=a gssdelegation=0 gssencmode=disable gssencmode=prefer gsslib=gssapi \
        keepalives=0 keepalives_count=3 keepalives_idle=1 keepalives_interval=1 keepalives_retries=3 \
        krbsrvname=postgres load_balance_hosts=random max_protocol_version=latest min_protocol_version=3.0 \
        options=-cwork_mem%3D1MB replication=off requiressl=1 ssl=true ssl_max_protocol_version=TLSv1.2 \
        ssl_min_protocol_version=TLSv1 sslcert= sslcertmode=disable sslcompression=0 sslmode=verify-ca \
        sslnegotiation=postgres sslrootcert=system sslsni=0 target_session_attrs=primary tcp_user_timeout=500";
    for pair in taken.split(' ') {
        summary(&format!("postgres://db.test?{pair}"));
    }
    let refused = "channel_binding=yes connect_timeout=2s dbname=%FF gssencmode=require host=@a hostaddr=a \
        hostaddr=::1,::2 min_protocol_version=3.2 oauth_client_id=a oauth_issuer=a passfile=a port=0 port=1,2 \
        replication=database require_auth=md5 requirepeer=a scram_client_key=a service=a ssl=false \
        ssl_max_protocol_version=TLSv1.1 sslcert=a sslcertmode=require sslcrl=a sslcrldir=a sslkey=a \
        sslkeylogfile=a sslmode sslmode=yes sslnegotiation=direct sslrootcert=/etc/ca.crt \
        target_session_attrs=standby user=%00";
    for pair in refused.split(' ') {
        let refusal = Settings::parse(&format!("postgres://db.test/x?{pair}")).err();
        let refusal = refusal.unwrap_or_else(|| panic!("{pair} was taken"));
        let name = pair.split('=').next().unwrap();
        assert!(refusal.to_string().starts_with(name), "{pair}: {refusal}");
    }
}

#[test]
fn each_part_of_a_url_reads_back_whatever_the_others_hold() {
    let encoded = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
    for seed in 0..500 {
        let mut random = Rng::with_seed(seed);
        let [user, password, database, name] = [(); 4].map(|()| any_text(&mut random));
        let mut pairs = [
            "sslmode=requir%65".to_owned(),
            format!("application_name={}", encoded(&name)),
            String::new(),
        ];
        random.shuffle(&mut pairs);
        // People paste passwords, so only what must be escaped is.
        let pasted = password
            .replace('%', "%25")
            .replace('@', "%40")
            .replace('?', "%3F");
        let url = format!(
            "postgres://{}:{pasted}@db.test:6432/{}?{}",
            encoded(&user),
            encoded(&database),
            pairs.join("&")
        );
        let expected = format!("{user} {password} {database} db.test:6432");
        assert_eq!(summary(&url), expected, "{url}");
        let settings = Settings::parse(&url).unwrap();
        assert_eq!(settings.config.get_application_name(), Some(&*name));
        assert_eq!(settings.ssl_mode(), SslMode::Require, "{url}");
    }
}

#[test]
fn an_at_sign_that_could_end_a_login_or_not_is_refused() {
    for url in ["db.test?user=me@corp", "me:a@b@db.test", "me:a@b/c@db.test"] {
        let refusal = Settings::parse(&format!("postgres://{url}")).err();
        assert!(refusal.unwrap().to_string().contains("%40"), "{url}");
    }
}

#[test]
fn a_damaged_url_keeps_its_password_or_is_refused_without_quoting_it() {
    for seed in 0..1000 {
        let mut random = Rng::with_seed(seed);
        let mut rest = "db.test:6432/db?sslmode=disable&connect_timeout=1".to_owned();
        let place = random.usize(..=rest.len());
        rest.insert_str(place, &any_text(&mut random));
        let url = format!("postgres://me:hunter2?a&b@{rest}");
        match Settings::parse(&url) {
            Ok(settings) => assert_eq!(
                settings.config.get_password(),
                Some("hunter2?a&b".as_bytes()),
                "{url}"
            ),
            Err(refusal) => assert!(!refusal.to_string().contains("hunter2"), "{url}"),
        }
    }
}
