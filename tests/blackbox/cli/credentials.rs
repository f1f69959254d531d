//! The three ways to hand credentials to an application: `credentials`, `run` and `project`.

use std::os::unix::fs::PermissionsExt;

use super::*;

async fn bound_to(credentials: Value) -> (Server, Broker) {
    let (server, broker) = with_broker().await;
    broker.set_bind_result(json!({"credentials": credentials}));
    server.provision("orders", small()).await;
    server.bind("app", "orders").await;
    (server, broker)
}

async fn rotate_to(server: &Api, broker: &Broker, credentials: Value) {
    broker.set_bind_result(json!({"credentials": credentials}));
    cli(server, "rotate app --wait").exits(0).await;
}

async fn as_application(server: &Api) -> Api {
    server.with_token(
        cli(server, "token create binding/app")
            .exits(0)
            .await
            .out
            .trim(),
    )
}

fn script(server: &Api, flags: &str, script: &str) -> Invocation {
    cli(server, &format!("run --binding app {flags} -- sh -c")).arg(script)
}

#[tokio::test]
async fn credentials_are_printed_in_each_format() {
    let credentials = json!({"db.host": "it's", "port": 5432});
    let (server, _broker) = bound_to(credentials.clone()).await;
    assert_eq!(cli(&server, "credentials app").json().await, credentials);
    cli(&server, "credentials app --format shell")
        .prints(&["PORT='5432'\n"])
        .await;
    cli(&server, "credentials app --format docker")
        .prints(&["DB_HOST=it's\n"])
        .await;
    assert_eq!(
        cli(&server, "credentials app --key db.host")
            .exits(0)
            .await
            .out,
        "it's\n"
    );
    cli(&server, "credentials app --key host")
        .fails(&["db.host, port"])
        .await;
}

#[tokio::test]
async fn run_passes_credentials_exactly_and_withholds_the_token() {
    let password = "a'b\"c $HOME\\\nd=e";
    let (server, _broker) =
        bound_to(json!({"db.password": password, "hosts": ["a"], "path": "/nowhere"})).await;
    let application = as_application(&server).await;
    let show = r#"printf '%s|%s|%s' "$DB_PASSWORD" "$HOSTS" "${SUTLER_TOKEN-none}"; exit 7"#;
    for flags in ["", "--restart-on-change"] {
        let printed = script(&application, flags, show).exits(7).await;
        assert_eq!(printed.out, format!(r#"{password}|["a"]|none"#));
        assert_has(&printed.err, &["PATH is not passed on"]);
    }
    script(&server, "--binding OTHER_=app", r#"echo "$OTHER_PATH""#)
        .prints(&["/nowhere"])
        .await;
    script(&server, "--binding app", "true")
        .fails(&["two bindings"])
        .await;
    cli(&server, "run --binding app -- no-such-program")
        .exits(127)
        .await;
}

#[tokio::test]
async fn run_passes_signals_through() {
    let (server, _broker) = bound_to(json!({"password": "one"})).await;
    for flags in ["", "--restart-on-change"] {
        let mut running = script(
            &server,
            flags,
            "trap 'exit 42' TERM; echo up; while sleep 0.05; do :; done",
        )
        .spawn();
        shown(&running, "up").await;
        assert_eq!(running.terminate().await.code(), Some(42), "{flags}");
    }
    script(&server, "--restart-on-change", "kill -KILL $$")
        .exits(137)
        .await;
}

#[tokio::test]
async fn run_restarts_even_a_stubborn_command_when_credentials_change_and_not_when_the_server_does()
{
    let (mut server, broker) = bound_to(json!({"password": "one"})).await;
    let stubborn =
        r#"echo "$PASSWORD"; [ "$PASSWORD" = two ] && exit; trap '' TERM; exec sleep 120"#;
    let mut running = script(&server, "--restart-on-change --stop-timeout 50ms", stubborn).spawn();
    shown(&running, "one").await;
    server.kill();
    shown(&running, "keeping the present credentials").await;
    server.restart().await;
    rotate_to(&server, &broker, json!({"password": "two"})).await;
    assert!(running.exit().await.success());
    assert_eq!(running.stdout(), "one\ntwo\n");
}

/// What an application sees: the files that are not hidden.
fn projected(folder: &Path) -> Value {
    let names = fs::read_dir(folder)
        .unwrap()
        .map(|it| it.unwrap().file_name().into_string().unwrap());
    (names.filter(|name| !name.starts_with('.')))
        .map(|name| (name.clone(), fs::read_to_string(folder.join(name)).ok()))
        .collect()
}

#[tokio::test]
async fn project_writes_private_files_inside_its_folder_and_follows_a_rotation() {
    let (server, broker) =
        bound_to(json!({"password": "one", "port": 1, "../up": "x", "..data": "y"})).await;
    let root = server.scratch_dir().join("bindings");
    let watching = cli(&server, "project --binding app --watch")
        .env("SERVICE_BINDING_ROOT", &root)
        .spawn();
    shown(&watching, "written to").await;
    let folder = root.join("app");
    let expected = json!({"type": "kv", "provider": "acme", "password": "one", "port": "1", "_.._up": "x", "_..data": "y"});
    assert_eq!(projected(&folder), expected);
    assert_eq!(fs::read_dir(&root).unwrap().count(), 1);
    assert_eq!(
        fs::metadata(folder.join("password"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );

    rotate_to(
        &server,
        &broker,
        json!({"password": "two", "type": "redis"}),
    )
    .await;
    eventually("it writes again", async || {
        (watching.stdout().lines().count() == 2).then_some(())
    })
    .await;
    assert_eq!(
        projected(&folder),
        json!({"type": "redis", "provider": "acme", "password": "two"})
    );
    assert_eq!(
        fs::read_dir(&folder).unwrap().count(),
        5,
        "three keys, one version and the link to it"
    );
}

#[tokio::test]
async fn project_works_with_an_applications_token_and_overwrites_no_other_file() {
    let (server, _broker) = bound_to(json!({"password": "one"})).await;
    let application = as_application(&server).await;
    let project =
        || cli(&application, "project --binding app --type redis --root").arg(server.scratch_dir());
    let mine = server.scratch_dir().join("app/password");
    write(&mine, "mine");
    project().fails(&["did not write it"]).await;
    fs::rename(&mine, mine.with_file_name("notes")).unwrap();
    project().exits(0).await;
    let expected = json!({"type": "redis", "password": "one", "notes": "mine"});
    assert_eq!(projected(mine.parent().unwrap()), expected);
}

#[tokio::test]
async fn run_waits_for_a_binding_that_is_still_being_made() {
    let (server, broker) = with_broker().await;
    server.provision("orders", small()).await;
    let gate = Gate::new();
    broker.once(Kind::Bind, Script::normal().held(&gate));
    cli(&server, "bind orders --name app").exits(0).await;
    let mut running = script(&server, "", r#"echo "$URI""#).spawn();
    cli(&server, "credentials app")
        .fails(&["no credentials yet"])
        .await;
    gate.open();
    assert!(running.exit().await.success());
    assert_has(&running.stdout(), &["kv://"]);
}

#[tokio::test]
async fn run_and_project_wait_for_a_server_that_is_restarting() {
    let (mut server, _broker) = bound_to(json!({"password": "one"})).await;
    script(&server, "--token wrong", "true")
        .fails(&["token"])
        .await;
    server.kill();
    script(&server, "--start-timeout 10ms", "true")
        .fails(&["no answer"])
        .await;
    let project = cli(&server, "project --binding app --root").arg(server.scratch_dir());
    let mut commands = [
        script(&server, "", r#"echo "$PASSWORD""#).spawn(),
        project.spawn(),
    ];
    for command in &commands {
        shown(command, "trying again").await;
    }
    server.restart().await;
    for command in &mut commands {
        assert!(command.exit().await.success());
    }
    assert_eq!(commands[0].stdout(), "one\n");
    assert_eq!(
        projected(&server.scratch_dir().join("app"))["password"],
        "one"
    );
}

#[tokio::test]
async fn project_opens_its_files_and_folders_as_far_as_the_mode_says() {
    let (server, _broker) = bound_to(json!({"password": "one"})).await;
    let root = server.scratch_dir().join("new/bindings");
    let project = |mode| {
        cli(&server, "project --binding app --root")
            .arg(&root)
            .arg("--mode")
            .arg(mode)
    };
    let modes = || {
        ["..", ".", "app", "app/..data", "app/password"]
            .map(|path| fs::metadata(root.join(path)).unwrap().permissions().mode() & 0o777)
    };
    project("0660").exits(0).await;
    assert_eq!(modes(), [0o750, 0o750, 0o750, 0o750, 0o660]);
    project("444").exits(0).await;
    assert_eq!(modes(), [0o750, 0o750, 0o755, 0o755, 0o444]);
    project("0600").exits(0).await;
    assert_eq!(modes()[3..], [0o700, 0o600]);
    for wrong in ["rw-r--r--", "0888", "4755", "0"] {
        project(wrong).exits(2).await;
    }
}
