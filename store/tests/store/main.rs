//! The store's guarantees. Each test named in `on_every_backend!` runs on every backend;
//! `tests/interop/store-postgres/run` runs those that need PostgreSQL.

/// Makes three tests of each `async fn(Setup)`.
macro_rules! on_every_backend {
    ($($test:ident),+ $(,)?) => {
        mod on_sled {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $test() {
                super::$test(super::Setup::sled()).await;
            }
        )+}
        mod on_temporary_with_paused_time {$(
            #[tokio::test(start_paused = true)]
            async fn $test() {
                super::$test(super::Setup::temporary()).await;
            }
        )+}
        mod on_postgres {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
            async fn $test() {
                super::$test(super::Setup::postgres().await).await;
            }
        )+}
    };
}

mod backups;
mod concurrency;
mod damage;
mod history;
mod indexes;
mod proxy;
mod reads;
mod replicas;
mod restarts;
mod sealing;
mod support;
mod transactions;
mod urls;
mod watches;
