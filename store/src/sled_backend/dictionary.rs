//! What LZ4 may refer to as if it stood before each block. A block holds too few objects to learn their words from.
//!
//! It is part of the format: no stored block can be read with other bytes. Words that are missing only cost space.

pub(super) const DICTIONARY: &[u8] = concat!(
    r#"o/events/ o/secrets/ o/servicebindings/ o/serviceinstances/ i/catalog-use/ i/event-age/ "#,
    r#"i/instance-bindings/ i/instance-dependants/{"broker":"","classId":"","planIds":[""]}{"at":"20","#,
    r#""name":"","labels":{},"rate":{"broker":"","class":"","plan":"","costs":[{"amount":{"usd":},"#,
    r#""unit":"MONTHLY"}],"version":{"uid":"","generation":1}}}{"apiVersion":"sutler/v1","kind":"Event","#,
    r#""metadata":{"name":"","namespace":"","uid":"","generation":1,"creationTimestamp":"20Z","labels":{},"#,
    r#""annotations":{}},"involvedObject":{"apiVersion":"sutler/v1","kind":"ServiceInstance","#,
    r#""namespace":"","name":"","uid":""},"type":"Normal","reason":"Provisioned","message":"broker  has it "#,
    r#"as ","count":1,"firstTimestamp":"20Z","lastTimestamp":"20{"apiVersion":"sutler/v1","#,
    r#""kind":"ServiceBinding","metadata":{"name":"Z","labels":{},"annotations":{},"#,
    r#""finalizers":["sutler/cleanup"]},"spec":{"instanceRef":{"name":""},"secretName":"","#,
    r#""rotationRequests":0,"rotationOverlap":"10m","managementPolicies":["*"]},"#,
    r#""status":{"observedGeneration":1,"latestReadyGeneration":1,"conditions":[{"type":"Ready","#,
    r#""status":"True","reason":"Bound","message":"","observedGeneration":1,"lastTransitionTime":"20Z"},"#,
    r#"{"type":"UpToDate","status":"True","reason":"Bound"Z"},{"type":"Reconciling","status":"False","#,
    r#""reason":"Bound"Z"},{"type":"Stalled","status":"False","reason":"Bound"Z"}],"externalID":"","#,
    r#""unbindStatus":"Required"}}{"apiVersion":"sutler/v1","kind":"ServiceInstance","#,
    r#""metadata":{"name":"Z","labels":{"sutler/broker":"","sutler/class":"","sutler/plan":""},"#,
    r#""annotations":{"sutler/paused":""},"finalizers":["sutler/cleanup"]},"spec":{"class":"","plan":"","#,
    r#""broker":"","parameters":{"},"updateRequests":0,"managementPolicies":["*"],"resolved":{"classID":"","#,
    r#""planID":""}},"status":{"observedGeneration":1,"latestReadyGeneration":1,"#,
    r#""conditions":[{"type":"Ready","status":"True","reason":"Provisioned","message":"","#,
    r#""observedGeneration":1,"lastTransitionTime":"20Z"},{"type":"UpToDate","status":"True","#,
    r#""reason":"Provisioned"Z"},{"type":"Reconciling","status":"False","reason":"Provisioned"Z"},"#,
    r#"{"type":"Stalled","status":"False","reason":"Provisioned"Z"}],"externalID":"","#,
    r#""externalProperties":{"plan":"","planID":"","parameters":{""}},"deprovisionStatus":"Required"}}"#,
)
.as_bytes();
