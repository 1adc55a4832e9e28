//! `clinfo --json`. It is read key by key, since a paste may hold only a part of it.

use serde_json::Value;

use super::dump::ClinfoDump;
use super::fields;
use super::notation::Notation;
use crate::profile::{ProfileCandidate, pasted};

pub fn read(text: &str) -> Vec<ProfileCandidate> {
    let mut dump = ClinfoDump::default();
    let (mut counted, mut line) = (0, 1);
    let mut keys = pasted::keys(text).peekable();
    while let Some((key, start)) = keys.next() {
        match (key, fields::named(key)) {
            ("platforms", _) => dump.begin(),
            ("online", _) => dump.begin_next_devices(),
            ("offline", _) => dump.begin_offline_devices(),
            (_, Some(field)) => {
                line += pasted::line_breaks(&text[counted..start]);
                counted = start;
                // No value holds a query's name as a key, so it ends before the next one.
                while keys.next_if(|(key, _)| !is_landmark(key)).is_some() {}
                let end = keys.peek().map_or(text.len(), |&(_, next)| next);
                if let Some(value) = first_value(&text[start..end], field.notation) {
                    dump.state(field, &value, line);
                }
            }
            _ => {}
        }
    }
    dump.finish()
}

fn is_landmark(key: &str) -> bool {
    key.starts_with("CL_") || matches!(key, "platforms" | "online" | "offline")
}

/// In the notation of `--raw`. `None` where the text ends within it.
fn first_value(text: &str, notation: Notation) -> Option<String> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let value = values.next()?;
    let rest = &text[values.byte_offset()..];
    match value {
        Err(error) if error.is_eof() => None,
        Ok(Value::Number(_)) if rest.is_empty() => None,
        // These objects repeat a key, and their order counts.
        Ok(Value::Object(_)) if matches!(notation, Notation::Features | Notation::Versions) => {
            Some(text[..values.byte_offset()].trim().to_owned())
        }
        Ok(value) if rest.trim_start_matches(' ').chars().take(1).all(|c| ",}\n".contains(c)) => {
            Some(as_raw(&value))
        }
        _ => Some(text.trim_start().split([',', '\n']).take(1).collect()),
    }
}

fn as_raw(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.trim().to_owned(),
        Value::Array(items) => items.iter().map(as_raw).collect::<Vec<_>>().join(" "),
        Value::Object(fields) if fields.contains_key("raw") => as_raw(&fields["raw"]),
        other => other.to_string(),
    }
}
