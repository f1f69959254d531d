//! The dashboard and the attributes that a broker reports, which status shows and nothing is decided by.

use std::time::Duration;

use super::record::InstanceRecord;
use crate::{
    osb::RequestKind,
    services::operation::{Exchange, context::Context},
    support::clock,
};

const LONGEST_GAP: Duration = Duration::from_hours(1);

pub fn apply_reply(record: &mut InstanceRecord, exchange: &Exchange, context: &Context<'_>) {
    let Exchange { request, reply } = exchange;
    let dashboard_url =
        (reply.dashboard_url.as_ref()).filter(|url| Some(*url) != record.dashboard_url.as_ref());
    let attributes = (reply.attributes.as_ref()).filter(|it| **it != record.attributes);
    if request.kind != RequestKind::Fetch {
        record.fetched_changes = None;
    } else if dashboard_url.is_none() && attributes.is_none() || !may_change(record, context) {
        return;
    }
    if let Some(url) = dashboard_url {
        record.dashboard_url = Some(url.clone());
    }
    if let Some(attributes) = attributes {
        record.attributes.clone_from(attributes);
    }
}

/// A size, or a URL that is signed afresh, differs at every fetch. While changes keep coming, the gap
/// between those that are saved doubles.
fn may_change(record: &mut InstanceRecord, context: &Context<'_>) -> bool {
    let interval = context.settings.observe_interval;
    let mut in_a_row = 0;
    if let Some((count, last)) = record.fetched_changes {
        let gap = (interval / 2).saturating_mul(2_u32.saturating_pow(count));
        let (gap, since) = (gap.min(LONGEST_GAP), clock::between(last, context.now));
        if since < gap {
            return false;
        }
        if since <= gap.saturating_add(interval).saturating_mul(2) {
            in_a_row = count.saturating_add(1);
        }
    }
    record.fetched_changes = Some((in_a_row, context.now));
    true
}
