//! Converts JSON to JavaScript values, preserving what `JSON.parse` loses: large integers and key order.

use rquickjs::{Array, BigInt, Function, IntoJs, Object, Result, Value, object::Property};
use serde_json::Value as Json;
use tenon_protocol::has_integer_syntax;

const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

/// Consumes `json`, so that each part is freed as soon as it has been copied.
pub fn to_js<'js>(prelude: &Object<'js>, json: Json) -> Result<Value<'js>> {
    let ctx = prelude.ctx();
    match json {
        Json::Null => Ok(Value::new_null(ctx.clone())),
        Json::Bool(value) => value.into_js(ctx),
        Json::String(text) => text.into_js(ctx),
        Json::Number(number) => match (number.as_u64(), number.as_i64()) {
            (Some(n), _) if n > MAX_SAFE_INTEGER => BigInt::from_u64(ctx.clone(), n).into_js(ctx),
            (_, Some(n)) if n.unsigned_abs() > MAX_SAFE_INTEGER => {
                BigInt::from_i64(ctx.clone(), n).into_js(ctx)
            }
            (None, None) if has_integer_syntax(&number) => {
                prelude.get::<_, Function>("toBigInt")?.call((number.as_str(),))
            }
            _ => number.as_str().parse::<f64>().ok().into_js(ctx),
        },
        Json::Array(items) => {
            let array = Array::new(ctx.clone())?;
            for (index, item) in items.into_iter().enumerate() {
                array.set(index, to_js(prelude, item)?)?;
            }
            Ok(array.into_value())
        }
        Json::Object(fields) => {
            let object = Object::new(ctx.clone())?;
            // JavaScript enumerates integer keys first, in ascending order, so record the original order.
            if fields.keys().any(|key| key.parse::<u32>().is_ok()) {
                let keys: Vec<&str> = fields.keys().map(String::as_str).collect();
                prelude.get::<_, Function>("keepOrder")?.call::<_, ()>((object.clone(), keys))?;
            }
            for (key, value) in fields {
                // Defined rather than assigned, so that `__proto__` is an ordinary key.
                object.prop(
                    key,
                    Property::from(to_js(prelude, value)?).writable().enumerable().configurable(),
                )?;
            }
            Ok(object.into_value())
        }
    }
}
