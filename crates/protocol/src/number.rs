//! JSON numbers keep their decimal text. These functions serve the code that must convert one to a double.

use serde_json::{Number, Value};

/// Returns `true` if the decimal number `text` keeps its value when it is parsed as a double and printed again.
pub fn round_trips_as_double(text: &str) -> bool {
    let double = text.parse::<f64>().ok().filter(|double| double.is_finite());
    double.is_some_and(|double| normalize_decimal(text) == normalize_decimal(&format!("{double:e}")))
}

/// Returns the significant digits of `text`, and the position of the decimal point relative to the first one.
fn normalize_decimal(text: &str) -> Option<(String, i64)> {
    let (mantissa, exponent) =
        text.trim_start_matches('-').split_once(['e', 'E']).unwrap_or((text.trim_start_matches('-'), "0"));
    let (integer, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all_digits = [integer, fraction].concat();
    let digits = all_digits.trim_start_matches('0');
    if digits.is_empty() {
        return Some((String::new(), 0));
    }
    let point_position =
        exponent.parse::<i64>().ok()?.checked_add(digits.len() as i64 - fraction.len() as i64)?;
    Some((digits.trim_end_matches('0').into(), point_position))
}

/// Returns `true` if `number` is written without a fraction or an exponent.
pub fn has_integer_syntax(number: &Number) -> bool {
    !number.as_str().contains(['.', 'e', 'E'])
}

/// Returns the first number in `value` that satisfies `predicate`.
pub fn find_number<'a>(value: &'a Value, predicate: &impl Fn(&Number) -> bool) -> Option<&'a Number> {
    match value {
        Value::Number(number) => Some(number).filter(|number| predicate(number)),
        Value::Array(items) => items.iter().find_map(|item| find_number(item, predicate)),
        Value::Object(fields) => fields.values().find_map(|field| find_number(field, predicate)),
        _ => None,
    }
}

/// Replaces each number in `value` that is not a 64-bit integer with the nearest finite double. A library's
/// tagged enums cannot deserialize other forms, such as `0.50` or a 21-digit integer.
pub fn round_to_doubles(value: &mut Value) {
    match value {
        Value::Number(number) if !number.is_i64() && !number.is_u64() => {
            *value =
                number.as_str().parse::<f64>().map(|double| double.clamp(f64::MIN, f64::MAX)).ok().into();
        }
        Value::Array(items) => items.iter_mut().for_each(round_to_doubles),
        Value::Object(fields) => fields.values_mut().for_each(round_to_doubles),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn round_trip_depends_on_the_value_and_not_on_the_notation() {
        for text in
            ["0", "-0.0", "0e999", "0.10", ".5", "1e-05", "-12.5E+3", "100000000000000000000", "5e-324"]
        {
            assert!(round_trips_as_double(text), "{text}");
        }
        for text in ["100000000000000000001", "9007199254740993", "0.10000000000000000001", "1e400", "1e-400"]
        {
            assert!(!round_trips_as_double(text), "{text}");
        }
    }

    #[test]
    fn rounding_preserves_64_bit_integers() {
        let mut value =
            serde_json::from_str("[0.50,{\"a\":100000000000000000001},18446744073709551615]").unwrap();
        round_to_doubles(&mut value);
        assert_eq!(value.to_string(), "[0.5,{\"a\":1e+20},18446744073709551615]");
    }
}
