//! Kills at moments spread over a start-up, as measured on this machine just before.

use std::time::Instant;

use super::*;

#[tokio::test]
async fn a_kill_during_the_first_start_or_a_later_one_harms_nothing() {
    let moments = short_or_full(8, 100);
    let began = Instant::now();
    drop(Server::builder().on_sled().start().await);
    let start_up = began.elapsed();

    for moment in 0..moments {
        let interrupt = async |settings: &ServerBuilder| {
            let mut process = Process::spawn(&mut settings.command());
            tokio::time::sleep(start_up * moment / moments).await;
            process.kill();
        };
        let folder = tempfile::TempDir::new().unwrap();
        let settings = (Server::builder().on_sled())
            .without("SUTLER_ADMIN_TOKEN")
            .flag("--data-dir", folder.path().join("data").display());
        interrupt(&settings).await;
        let mut server = settings.clone().start().await;
        let secret = json!({"values": {"moment": moment}});
        let saved = server.put(&path::secret("s"), secret).await.expect(201);

        server.kill();
        interrupt(&settings).await;
        server.restart().await;
        assert_eq!(server.get(&path::secret("s")).await.expect(200), saved);
    }
}
