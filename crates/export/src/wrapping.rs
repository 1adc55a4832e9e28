//! Breaks the long lines of `main.c`.

const WIDTH: usize = 100;

pub fn wrap(depth: usize, line: &str) -> String {
    let text = line.trim_start();
    let indent = 4 * depth + line.len() - text.len();
    wrap_with(indent, indent + 8, text)
}

/// Breaks a line after commas and between the pieces of a string, or a comment between its words.
pub fn wrap_with(first_indent: usize, later_indent: usize, text: &str) -> String {
    let comment = text.strip_prefix("// ");
    let (mut rest, lead) = comment.map_or((text, ""), |words| (words, "// "));
    let (mut wrapped, mut indent) = (String::new(), first_indent);
    loop {
        let room = WIDTH.saturating_sub(indent + lead.len());
        let space = match comment {
            _ if rest.len() <= room => None,
            Some(_) => rest[..=room].rfind(' '),
            None => last_break(rest, room),
        };
        wrapped += &format!("{:indent$}{lead}{}\n", "", &rest[..space.unwrap_or(rest.len())]);
        let Some(space) = space else { return wrapped };
        rest = &rest[space + 1..];
        indent = if comment.is_some() { first_indent } else { later_indent };
    }
}

/// The space to break at: the last that fits, if possible outside braces, or else the first.
fn last_break(text: &str, room: usize) -> Option<usize> {
    let (bytes, mut in_string, mut is_escaped, mut braces) = (text.as_bytes(), false, false, 0);
    let (mut outside, mut any) = (None, None);
    for (at, &byte) in bytes.iter().enumerate() {
        if at > room && any.is_some() {
            break;
        }
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' => braces += 1,
            b'}' => braces -= 1,
            // Only a comment has a slash outside a string.
            b'/' => break,
            b' ' if matches!(bytes[..at].last(), Some(b',' | b'"')) => {
                any = Some(at);
                outside = if braces <= 0 { any } else { outside };
            }
            _ => {}
        }
    }
    outside.or(any)
}
