//! `convert`: leaving Kubernetes Service Catalog.

use super::*;

const EXPORT: &str = include_str!("service-catalog-export.yaml");

/// A broker that already holds the export's instance and binding, and shows credentials only once.
async fn broker_in_use() -> Broker {
    let mut catalog = default_catalog();
    catalog["services"][0]["bindings_retrievable"] = json!(false);
    let broker = Broker::with_catalog(catalog);
    let plan = json!({"service_id": "kv-id", "plan_id": "small-id", "parameters": {"size": 5}});
    let instance = "/v2/service_instances/old-instance";
    for path in [
        instance.to_owned(),
        format!("{instance}/service_bindings/old-binding"),
    ] {
        Api::new(&broker.url())
            .put(&path, plan.clone())
            .await
            .expect(201);
    }
    broker.require_password(Broker::PASSWORD);
    broker
}

#[tokio::test]
async fn an_export_is_adopted_with_its_credentials_and_nothing_is_created_again() {
    let (server, broker) = (Server::start().await, broker_in_use().await);
    let export = EXPORT.replace("BROKER_URL", &broker.url());
    let earlier_writes = broker.writes();
    let converted = offline("convert -").input(export.clone()).exits(0).await;
    assert_has(
        &converted.err,
        &["Secret shop/unrelated: left out", "adoptions: 2"],
    );
    assert_eq!(
        converted.err.matches("warning").count(),
        1,
        "{}",
        converted.err
    );
    cli(&server, "apply --wait -f -")
        .input(converted.out)
        .exits(0)
        .await;

    let orders = server.get(&path::instance("orders")).await.expect(200);
    assert_eq!(external_id(&orders), "old-instance");
    assert_eq!(orders["metadata"]["labels"]["team"], "checkout");
    let admin = server.get(&path::secret("orders-admin")).await.expect(200);
    assert_eq!(
        admin["values"],
        json!({"admin": {"adminPassword": "hunter22"}})
    );
    let secret = server
        .get(&path::secret("app-credentials"))
        .await
        .expect(200);
    assert_eq!(
        secret["values"],
        json!({"DATABASE_URL": "kv://old", "driver": "kv", "host": "db-1"})
    );
    let acme = server.get(&path::broker("acme")).await.expect(200);
    let restriction = "spec.classID in (kv-id, a_b),spec.externalName!=frozen";
    assert_eq!(
        acme["spec"]["catalogRestrictions"]["servicePlan"],
        json!([restriction])
    );

    let managed = offline("convert --manage -f -")
        .input(export)
        .exits(0)
        .await
        .out;
    cli(&server, "apply --wait -f -")
        .input(managed)
        .exits(0)
        .await;
    assert_eq!(broker.writes(), earlier_writes);
    cli(&server, "deprovision orders --cascade --wait")
        .exits(0)
        .await;
    assert!(broker.is_empty());
}

fn catalog_object(kind: &str, spec: Value, status: Value) -> Value {
    let metadata = json!({"name": "one", "namespace": "shop"});
    json!({"apiVersion": "servicecatalog.k8s.io/v1beta1", "kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

#[tokio::test]
async fn an_instance_is_created_anew_only_if_no_broker_can_have_it() {
    let accepted = json!({"servicePlanExternalName": "tiny", "parameters": {"size": 1}});
    let cases = [
        (
            json!({"deprovisionStatus": "NotRequired"}),
            Some(small()),
            "applying will create it",
        ),
        (
            json!(null),
            Some(json!({"class": "kv", "plan": "small", "externalID": "id"})),
            "no status",
        ),
        (
            json!({"externalProperties": accepted}),
            Some(
                json!({"class": "kv", "plan": "tiny", "externalID": "id", "parameters": {"size": 1}}),
            ),
            "never accepted",
        ),
        (
            json!({"deprovisionStatus": "Required"}),
            None,
            "may hold part of it",
        ),
        (
            json!({"currentOperation": "Provision"}),
            None,
            "in progress",
        ),
    ];
    for (status, expected, words) in cases {
        let spec = json!({"serviceClassExternalName": "kv", "servicePlanExternalName": "small", "externalID": "id"});
        let instance = catalog_object("ServiceInstance", spec, status);
        let binding = catalog_object(
            "ServiceBinding",
            json!({"instanceRef": {"name": "one"}}),
            Value::Null,
        );
        let input = json!([instance, binding]).to_string();
        let printed = offline("convert - -o json")
            .input(input)
            .exits(expected.is_none().into())
            .await;
        assert_has(&printed.err, &[words]);
        let list: Value = printed.out.parse().unwrap();
        assert_eq!(list["items"][0].get("spec"), expected.as_ref(), "{words}");
    }
}

#[tokio::test]
async fn whatever_is_not_carried_over_is_reported() {
    let broker = json!({
        "url": "https://broker.example.com", "insecureSkipTLSVerify": true, "relistBehavior": "Manual",
        "authInfo": {"bearer": {"secretRef": {"name": "login"}}}, "invented": 1,
    });
    let transforms = json!([
        {"addKey": {"key": "all", "jsonPathExpression": "{.hosts[*]}"}},
        {"addKeysFrom": {"secretRef": {"namespace": "other", "name": "extra"}}},
    ]);
    let binding = json!({"instanceRef": {"name": "gone"}, "externalID": "id", "secretTransforms": transforms});
    let input = json!([
        catalog_object("ServiceBroker", broker, Value::Null),
        catalog_object("ServiceBinding", binding, json!({"externalProperties": {}})),
        catalog_object("ServiceClass", json!({"defaultProvisionParameters": {"a": 1}}), Value::Null),
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}},
    ]);
    let printed = offline("convert -").input(input.to_string()).exits(1).await;
    let findings = [
        "settings left out: 5",
        "insecureSkipTLSVerify",
        "spec.invented",
        "Secret shop/login is not in the input",
        "secretTransforms[0]",
        "secretTransforms[1]",
        "instance shop/gone",
        "Secret shop/one is not in the input",
        "defaultProvisionParameters",
        "item 4: v1 ConfigMap settings",
    ];
    assert_has(&printed.err, &findings);
    assert_has(
        &printed.out,
        &["relistInterval: \"0s\"", "visibleTo:\n    - shop"],
    );
}

#[tokio::test]
async fn a_mistyped_kind_fails_the_conversion() {
    let export = EXPORT.replace("kind: ServiceBinding", "kind: servicebinding");
    offline("convert -")
        .input(export)
        .fails(&["servicebinding app: left out"])
        .await;
}

fn adopted(id: &str) -> Value {
    let spec = json!({"serviceClassExternalName": "kv", "externalID": id});
    catalog_object(
        "ServiceInstance",
        spec,
        json!({"provisionStatus": "Provisioned"}),
    )
}

fn without_type(mut object: Value) -> Value {
    json_patch::merge(&mut object, &json!({"apiVersion": null, "kind": null}));
    object
}

#[tokio::test]
async fn the_items_of_a_typed_list_have_its_kind_and_a_repeated_object_counts_once() {
    let list = |kind, items| json!({"apiVersion": "servicecatalog.k8s.io/v1beta1", "kind": kind, "items": items});
    let input = json!([
        list(
            "ServiceInstanceList",
            json!([without_type(adopted("id-1"))])
        ),
        list("ServiceBindingList", Value::Null),
        adopted("id-1"),
    ]);
    let converted = offline("convert -").input(input.to_string()).json().await;
    assert_eq!(converted["items"].as_array().unwrap().len(), 1);
    assert_eq!(converted["items"][0]["spec"]["externalID"], "id-1");
}

#[tokio::test]
async fn a_conversion_that_leaves_an_object_or_a_credential_out_fails_and_prints_the_rest() {
    let binding = json!({"instanceRef": {"name": "one"}, "externalID": "id"});
    let binding = catalog_object("ServiceBinding", binding, json!({"externalProperties": {}}));
    let binary = json!({"apiVersion": "v1", "kind": "Secret", "metadata": binding["metadata"], "data": {"jks": "/u3+7Q=="}});
    let mut numbered = adopted("");
    json_patch::merge(
        &mut numbered,
        &json!({"metadata": {"name": "two"}, "spec": {"externalID": 7}}),
    );
    let template = json!({"apiVersion": "template.openshift.io/v1", "kind": "Template", "objects": [adopted("id-2")]});
    for (second, words) in [
        (adopted("id-2"), "another of this name"),
        (
            json!({"metadata": {}, "items": [without_type(adopted("id-2"))]}),
            "no apiVersion or no kind",
        ),
        (
            json!({"kind": "List", "metadata": {"continue": "x"}, "items": []}),
            "one page of several",
        ),
        (template, "Template"),
        (
            json!({"apiVersion": "v1", "kind": "list", "items": [adopted("id-2")]}),
            "v1 list",
        ),
        (numbered, "spec.externalID is not text"),
        (json!([binding, binary]), "\"jks\" is not carried over"),
    ] {
        let input = json!([adopted("id-1"), second]).to_string();
        let printed = offline("convert -").input(input).exits(1).await;
        assert_has(&printed.err, &[words]);
        assert_has(&printed.out, &["id-1"]);
    }
}

#[tokio::test]
async fn values_are_read_as_kubectl_read_them_and_keep_that_meaning_when_applied() {
    let manifest = "
apiVersion: servicecatalog.k8s.io/v1beta1
kind: ServiceInstance
metadata: {name: db, namespace: shop}
spec:
  clusterServiceClassExternalName: kv
  parameters: {backups: yes, tracing: off, mode: 0644, rows: 1_000, country: 'no', zip: '0644'}
";
    let converted = offline("convert -").input(manifest).exits(0).await.out;
    let (server, _broker) = with_broker().await;
    let with_plan = converted.replace("class: kv", "class: kv\n  plan: small");
    cli(&server, "apply -f -").input(with_plan).exits(0).await;
    assert_eq!(
        server.get(&path::instance("db")).await.expect(200)["spec"]["parameters"],
        json!({"backups": true, "tracing": false, "mode": 420, "rows": 1000, "country": "no", "zip": "0644"})
    );
}
