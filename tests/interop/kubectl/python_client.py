"""The official Python client, against the server that KUBECONFIG names, which has the demo broker."""

import os
from collections.abc import Callable
from typing import Any

from kubernetes import client, config, dynamic, watch

Json = dict[str, Any]
INSTANCES = ("sutler", "v1", "python", "serviceinstances")


def refused(status: int, words: str, call: Callable[[], object]) -> None:
    try:
        call()
    except client.ApiException as error:
        assert error.status == status and words in str(error.body), error
    else:
        raise AssertionError(f"the call that should say {words!r} succeeded")


def instance(name: str) -> Json:
    spec = {"class": "kv", "plan": "small"}
    return {"apiVersion": "sutler/v1", "kind": "ServiceInstance", "metadata": {"name": name}, "spec": spec}


def is_ready(item: Json) -> bool:
    return any(it["type"] == "Ready" and it["status"] == "True" for it in item["status"]["conditions"])


def discovering() -> None:
    assert client.VersionApi().get_code().git_version.startswith("v")
    assert client.CoreApi().get_api_versions().versions == ["v1"]
    assert [it.name for it in client.ApisApi().get_api_versions().groups] == ["sutler"]
    assert client.CoreV1Api().get_api_resources().group_version == "v1"
    resources = client.CustomObjectsApi().get_api_resources("sutler", "v1").resources
    assert "ServiceInstance" in [it.kind for it in resources]


def writing_and_watching(objects: client.CustomObjectsApi) -> None:
    objects.create_namespaced_custom_object(*INSTANCES, instance("never"), dry_run="All")
    for name in "ab":
        objects.create_namespaced_custom_object(*INSTANCES, instance(name))
    ready = set()
    for event in watch.Watch().stream(objects.list_namespaced_custom_object, *INSTANCES, timeout_seconds=60):
        if is_ready(event["object"]):
            ready.add(event["object"]["metadata"]["name"])
        if ready == {"a", "b"}:
            break
    assert ready == {"a", "b"}, ready

    first = objects.list_namespaced_custom_object(*INSTANCES, limit=1)
    labelled = objects.patch_namespaced_custom_object(*INSTANCES, "b", {"metadata": {"labels": {"a": "b"}}})
    assert labelled["metadata"]["labels"]["a"] == "b"
    rest = objects.list_namespaced_custom_object(*INSTANCES, _continue=first["metadata"]["continue"])
    assert [(it["metadata"]["name"], it["metadata"]["labels"].get("a")) for it in rest["items"]] == [
        ("b", None)
    ]

    quiet = ("sutler", "v1", "quiet", "secrets")
    options = {"timeout_seconds": 1, "allow_watch_bookmarks": True}
    events = watch.Watch().stream(objects.list_namespaced_custom_object, *quiet, **options)
    assert [it["type"] for it in events] == ["BOOKMARK"]
    assert "a" in [it.involved_object.name for it in client.CoreV1Api().list_namespaced_event("python").items]


def sparing(objects: client.CustomObjectsApi) -> None:
    def delete(**options: object) -> Callable[[], object]:
        return lambda: objects.delete_namespaced_custom_object(*INSTANCES, "a", **options)

    refused(422, "Orphan", delete(propagation_policy="Orphan"))
    refused(422, "Orphan", delete(orphan_dependents=True))
    refused(422, "Orphan", delete(body=client.V1DeleteOptions(propagation_policy="Orphan")))
    refused(
        409, "uid", delete(body=client.V1DeleteOptions(preconditions=client.V1Preconditions(uid="other")))
    )
    refused(405, "one by one", lambda: objects.delete_collection_namespaced_custom_object(*INSTANCES))
    delete(dry_run="All")()
    delete(body=client.V1DeleteOptions(dry_run=["All"]))()
    left = objects.list_namespaced_custom_object(*INSTANCES)["items"]
    assert [it["metadata"].get("deletionTimestamp") for it in left] == [None, None]
    delete(body=client.V1DeleteOptions(), grace_period_seconds=0, propagation_policy="Foreground")()


def with_the_dynamic_client(cache: str) -> None:
    resources = dynamic.DynamicClient(client.ApiClient(), cache_file=cache).resources
    instances = resources.get(api_version="sutler/v1", kind="ServiceInstance")
    assert instances.get(name="b", namespace="python").spec.plan == "small"
    apply = {"body": instance("b"), "namespace": "python", "field_manager": "test"}
    refused(415, "server-side apply", lambda: instances.server_side_apply(**apply))
    assert instances.delete(name="b", namespace="python").metadata.deletionTimestamp


config.load_kube_config()
discovering()
writing_and_watching(client.CustomObjectsApi())
sparing(client.CustomObjectsApi())
with_the_dynamic_client(f"{os.environ['KUBECONFIG']}.discovery")
