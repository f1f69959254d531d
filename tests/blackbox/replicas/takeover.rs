//! One replica reconciles, and another carries on from where it stopped.

use serde_json::json;

use super::{database_of, leads, small, three};
use crate::support::{Broker, Kind, Script, external_id, path, psql};

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn a_clean_stop_hands_the_lease_back_and_does_not_let_it_run_out() {
    let ([mut first, mut second, third], broker) = (three().await, Broker::start());
    assert!(!leads(&second).await && !leads(&third).await);
    third.register("acme", &broker).await;
    second.kill();

    // The trigger notes a lease that was cut short, which no measure of time could prove on a busy machine.
    let note_releases = "
        CREATE TABLE released (epoch bigint);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO released VALUES (NEW.epoch); RETURN NULL; END';
        CREATE TRIGGER note AFTER UPDATE ON sutler_lease
            FOR EACH ROW WHEN (NEW.expires < OLD.expires) EXECUTE FUNCTION note()";
    psql(database_of(&first), note_releases).unwrap();
    assert!(first.terminate().await.success());
    let released = psql(database_of(&first), "SELECT count(*) FROM released");
    assert_eq!(released.unwrap(), "1");
    third.provision("db", small()).await;
    assert!(leads(&third).await);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn the_successor_of_a_killed_leader_sends_its_unanswered_create_again_under_the_same_id() {
    let ([mut first, second, third], broker) = (three().await, Broker::start());
    second.register("acme", &broker).await;
    broker.once(Kind::Provision, Script::hang().takes_effect());
    let create = third.put(&path::instance("db"), json!({"spec": small()}));
    let waiting = tokio::spawn(create.wait().into_future());
    broker.received(Kind::Provision, 1).await;

    first.kill();
    let instance = waiting.await.unwrap().expect(201);
    assert_eq!(broker.writes(), [Kind::Provision, Kind::Provision]);
    assert_eq!(broker.instance_ids(), [external_id(&instance)]);
    assert_ne!(leads(&second).await, leads(&third).await);
}
