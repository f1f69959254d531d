//! Converts between JSON and CEL values, keeping 64-bit integers exact.

use std::collections::HashMap;

use cel::common::{
    types::{
        CelBool, CelDouble, CelDuration, CelInt, CelList, CelMap, CelMapKey, CelNull, CelOptional,
        CelString, CelTimestamp, CelUInt,
    },
    value::Val,
};
use chrono::{DateTime, SecondsFormat};
use serde_json::{Number, Value};
use sutler_api::Timestamp;

use super::{error::ExpressionError, meter::Meter, needs::Needs};

/// Leaves out the fields that no expression can reach.
pub fn needed_to_cel(value: &Value, needs: &Needs<'_>) -> Box<dyn Val> {
    let Some(entries) = value.as_object().filter(|_| !needs.is_whole) else {
        return to_cel(value);
    };
    let fields = needs.fields.iter().filter_map(|(name, needs)| {
        let item = needed_to_cel(entries.get(*name)?, needs);
        Some((CelMapKey::from((*name).to_owned()), item))
    });
    Box::new(CelMap::from(fields.collect::<HashMap<_, _>>()))
}

pub fn to_cel(value: &Value) -> Box<dyn Val> {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(flag) => Box::new(CelBool::from(*flag)),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(signed), _) => Box::new(CelInt::from(signed)),
            (_, Some(unsigned)) => Box::new(CelUInt::from(unsigned)),
            _ => Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN))),
        },
        Value::String(text) => Box::new(CelString::from(text.clone())),
        Value::Array(items) => {
            Box::new(CelList::from(items.iter().map(to_cel).collect::<Vec<_>>()))
        }
        Value::Object(entries) => Box::new(CelMap::from(
            entries
                .iter()
                .map(|(key, item)| (CelMapKey::from(key.clone()), to_cel(item)))
                .collect::<HashMap<_, _>>(),
        )),
    }
}

pub fn time_to_cel(time: Timestamp) -> Box<dyn Val> {
    let time = DateTime::from_timestamp_millis(time.as_millisecond()).unwrap_or_default();
    Box::new(CelTimestamp::from(time.fixed_offset()))
}

/// A map as JSON takes far more memory than making it has paid for.
const MAP_COST: usize = 32;

pub fn from_cel(value: &dyn Val, meter: &Meter) -> Result<Value, ExpressionError> {
    let from_cel = |value: &dyn Val| from_cel(value, meter);
    if let Some(text) = value.downcast_ref::<CelString>() {
        Ok(text.inner().into())
    } else if let Some(flag) = value.downcast_ref::<CelBool>() {
        Ok((*flag.inner()).into())
    } else if let Some(signed) = value.downcast_ref::<CelInt>() {
        Ok((*signed.inner()).into())
    } else if let Some(unsigned) = value.downcast_ref::<CelUInt>() {
        Ok((*unsigned.inner()).into())
    } else if let Some(double) = value.downcast_ref::<CelDouble>() {
        Number::from_f64(*double.inner())
            .map(Value::Number)
            .ok_or_else(|| ExpressionError::new("the result is not a finite number"))
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner()
            .iter()
            .map(|item| from_cel(item.as_ref()))
            .collect()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        (meter.spend(MAP_COST)).map_err(|_| ExpressionError::too_costly())?;
        map.inner()
            .iter()
            .map(|(key, item)| match from_cel(key.inner())? {
                Value::String(key) => Ok((key, from_cel(item.as_ref())?)),
                _ => Err(ExpressionError::new(
                    "the result has a key that is no string; convert it with string()",
                )),
            })
            .collect()
    } else if let Some(time) = value.downcast_ref::<CelTimestamp>() {
        Ok((time
            .inner()
            .to_utc()
            .to_rfc3339_opts(SecondsFormat::AutoSi, true))
        .into())
    } else if let Some(length) = value.downcast_ref::<CelDuration>() {
        Ok(match length.inner() {
            length if length.subsec_nanos() == 0 => format!("{}s", length.num_seconds()).into(),
            length => format!("{}ms", length.num_milliseconds()).into(),
        })
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.option().map_or(Ok(Value::Null), from_cel)
    } else if value.downcast_ref::<CelNull>().is_some() {
        Ok(Value::Null)
    } else {
        Err(ExpressionError::new(format!(
            "JSON cannot hold a result of type {}",
            value.get_type().name()
        )))
    }
}
