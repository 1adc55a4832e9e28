//! A report as a SARIF 2.1.0 log, for code scanning.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use cltape_model::privacy::HOME;
use cltape_model::text::Printable;
use cltape_source::SOURCE_LABEL;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::text::{figure, place};
use crate::{AnalysisReport, Finding, Gap, Quote, RULES, Rule, Site};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ROOT: &str = "%SRCROOT%";
const HOME_ROOT: &str = "%HOME%";
/// All but RFC 3986's unreserved characters.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Paths within `root`, an absolute path, become relative to it, as code scanning wants them.
pub fn sarif(report: &AnalysisReport, root: &Path) -> Value {
    let root = SarifLocation::parse(&report.privacy.hide(&root.to_string_lossy()));
    let log = SarifLog { report, root };
    let mut seen = HashMap::new();
    let results = report.findings.iter().map(|finding| {
        let identity = identity(finding);
        let occurrence = seen.entry(identity).and_modify(|count| *count += 1).or_insert(1);
        log.result(finding, &format!("{identity:032x}:{occurrence}"))
    });
    let turned_off = report.allowed.iter().map(
        |&rule| json!({"descriptor": rule_reference(rule), "configuration": {"enabled": false}}),
    );
    let mut run = json!({
        "tool": {"driver": {
            "name": "cltape",
            "semanticVersion": env!("CARGO_PKG_VERSION"),
            "rules": Value::from_iter(RULES.iter().map(describe_rule)),
        }},
        "originalUriBaseIds": {
            ROOT: log.root.as_artifact("/"),
            HOME_ROOT: {"description": {"text": "A home folder."}},
        },
        "invocations": [{
            "executionSuccessful": true,
            "ruleConfigurationOverrides": Value::from_iter(turned_off),
            "toolExecutionNotifications": Value::from_iter(report.not_checked.iter().map(notify)),
        }],
        "columnKind": "unicodeCodePoints",
        "results": Value::from_iter(results),
        "properties": {"summary": report.summary, "complete": report.complete, "traces": report.traces},
    });
    if let Some(profile) = &report.profile {
        run["properties"]["profile"] = json!(profile);
    }
    if !report.profiles.is_empty() {
        run["properties"]["profiles"] = json!(report.profiles);
    }
    json!({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]})
}

struct SarifLog<'a> {
    report: &'a AnalysisReport,
    root: SarifLocation,
}

impl SarifLog<'_> {
    fn result(&self, finding: &Finding, fingerprint: &str) -> Value {
        let quoted = finding.source.as_ref().and_then(|quote| self.kernel_line(quote));
        let host = finding.sites.iter().find_map(|site| self.host_line(site));
        let primary = if finding.launch.is_some() { quoted.or(host) } else { host.or(quoted) };
        let primary = primary.unwrap_or_else(|| self.trace(finding.sites.first()));
        let calls = finding.sites.iter().map(|site| {
            let at = self.host_line(site).unwrap_or_else(|| self.trace(Some(site)));
            (at, format!("{}: {site}", place(self.report, site)))
        });
        let quotes =
            finding.quotes().filter_map(|it| Some((self.kernel_line(it)?, it.label.clone())));
        let related = calls.chain(quotes).zip(1..).map(|((at, text), id)| {
            json!({"id": id, "physicalLocation": at, "message": message([text])})
        });
        let mut result = json!({
            "ruleId": finding.rule,
            "ruleIndex": rule_reference(finding.rule)["index"],
            "level": finding.severity,
            "message": message(self.lines(finding)),
            "locations": [{"physicalLocation": primary}],
            "relatedLocations": Value::from_iter(related),
            "occurrenceCount": finding.count,
            "partialFingerprints": {"cltapeFinding/v1": fingerprint},
            "properties": {
                "calls": Value::from_iter(finding.sites.iter().map(|site| site.call)),
                "figures": finding.figures,
            },
        });
        if let Some(kernel) = &finding.kernel {
            result["locations"][0]["logicalLocations"] =
                json!([{"name": kernel, "kind": "function"}]);
        }
        result
    }

    /// All that the text report says, since many viewers show nothing but the message.
    fn lines(&self, finding: &Finding) -> Vec<String> {
        let Finding { message, sites, figures, notes, help, .. } = finding;
        let mut lines = vec![format!("{message}.")];
        lines.extend(finding.quotes().map(|Quote { file, line, text, label, .. }| {
            format!("{file}:{line}: `{}`: {label}", text.trim())
        }));
        lines.extend(sites.iter().map(|site| format!("{}: {site}", place(self.report, site))));
        lines.extend(figures.iter().map(|bytes| format!("bytes: {}", figure(bytes))));
        lines.extend(notes.iter().map(|note| format!("note: {note}")));
        lines.extend(help.iter().map(|help| format!("help: {help}")));
        lines
    }

    fn host_line(&self, site: &Site) -> Option<Value> {
        let host = site.host.as_ref()?;
        let (file, line) = (host.file.as_ref()?, host.line.filter(|&line| line > 0)?);
        Some(json!({"artifactLocation": self.artifact(file), "region": {"startLine": line}}))
    }

    /// A program's own source is a string in the host program, and has no file.
    fn kernel_line(&self, quote: &Quote) -> Option<Value> {
        let column = |end| Some(quote.text.get(..end)?.chars().count() + 1);
        let region = json!({
            "startLine": Some(quote.line).filter(|&line| line > 0 && quote.file != SOURCE_LABEL)?,
            "startColumn": column(quote.span.start)?,
            "endColumn": column(quote.span.end)?,
        });
        Some(json!({"artifactLocation": self.artifact(&quote.file), "region": region}))
    }

    /// GitHub wants a line even in a file that has none.
    fn trace(&self, site: Option<&Site>) -> Value {
        let trace = self.report.traces.get(site.map_or(0, |site| site.trace));
        let path = trace.map_or("", |trace| &trace.path);
        json!({"artifactLocation": self.artifact(path), "region": {"startLine": 1}})
    }

    fn artifact(&self, path: &str) -> Value {
        let mut location = SarifLocation::parse(path);
        if !location.is_absolute {
            location = self.root.join(path);
        }
        match location.parts.strip_prefix(&self.root.parts[..]) {
            Some(rest @ [_, ..]) => json!({"uri": rest.join("/"), "uriBaseId": ROOT}),
            _ => location.as_artifact(""),
        }
    }
}

/// A path of any system, as the escaped segments of a URI. No file is looked at.
#[derive(Clone)]
struct SarifLocation {
    is_absolute: bool,
    parts: Vec<String>,
}

impl SarifLocation {
    fn parse(path: &str) -> Self {
        match path.as_bytes() {
            [drive, b':', b'/' | b'\\', ..] if drive.is_ascii_alphabetic() => {
                let drive = Self { is_absolute: true, parts: vec![path[..2].to_owned()] };
                drive.join(&path[2..].replace('\\', "/"))
            }
            _ if path.starts_with(HOME) => {
                Self { is_absolute: true, parts: Vec::new() }.join(&path.replace('\\', "/"))
            }
            _ => Self { is_absolute: path.starts_with('/'), parts: Vec::new() }.join(path),
        }
    }

    fn join(&self, path: &str) -> Self {
        let mut joined = self.clone();
        for part in path.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(joined.parts.pop()),
                name => joined.parts.push(utf8_percent_encode(name, ESCAPED).to_string()),
            }
        }
        joined
    }

    /// An `artifactLocation`, whose last segment is followed by `ending`.
    fn as_artifact(&self, ending: &str) -> Value {
        match &self.parts[..] {
            [] => json!({"uri": "file:///"}),
            [home] if home == HOME => json!({"uri": "./", "uriBaseId": HOME_ROOT}),
            [home, rest @ ..] if home == HOME => {
                json!({"uri": rest.join("/") + ending, "uriBaseId": HOME_ROOT})
            }
            parts => json!({"uri": format!("file:///{}{ending}", parts.join("/"))}),
        }
    }
}

/// In a SARIF message, braces enclose placeholders and `[text](target)` is a link.
fn message(lines: impl IntoIterator<Item = String>) -> Value {
    let lines = lines.into_iter().map(|line| {
        let line = Printable(&line).to_string().replace('{', "{{").replace('}', "}}");
        if line.contains("](") {
            line.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]")
        } else {
            line
        }
    });
    json!({"text": lines.collect::<Vec<_>>().join("\n")})
}

fn describe_rule(rule: &Rule) -> Value {
    let opening = rule.explanation.split("\n\n").next().unwrap_or_default().replace('\n', " ");
    json!({
        "id": rule.name,
        "shortDescription": {"text": rule.summary()},
        "fullDescription": {"text": opening},
        "help": {"text": rule.explanation, "markdown": rule.explanation},
        "properties": {"tags": ["opencl"]},
    })
}

fn rule_reference(name: &str) -> Value {
    json!({"id": name, "index": RULES.iter().position(|rule| rule.name == name)})
}

fn notify(gap: &Gap) -> Value {
    let text = format!("not checked: {}", gap.message);
    let mut notification = json!({"level": "warning", "message": message([text])});
    if let Some(rule) = gap.rule {
        notification["associatedRule"] = rule_reference(rule);
    }
    notification
}

/// What stays the same from run to run and from edit to edit: no call number, size, time or line.
/// Which thread or process is first can change too, so the order of the calls does not count.
fn identity(finding: &Finding) -> u128 {
    let caller = |site: &Site| site.host.as_ref().and_then(|host| host.function.clone());
    let callers: BTreeSet<_> = finding.sites.iter().map(|it| (it.function, caller(it))).collect();
    let quoted = finding.source.as_ref().map(|quote| quote.text.get(quote.span.clone()));
    let digest = Sha256::digest(json!([finding.rule, finding.kernel, quoted, callers]).to_string());
    digest.iter().take(16).fold(0, |number, &byte| number << 8 | u128::from(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_of_any_system_become_uris() {
        let report = AnalysisReport::default();
        let log = SarifLog { report: &report, root: SarifLocation::parse("/my work") };
        for (path, uri, is_relative) in [
            ("/my work/build/../src/a #1?.c", "src/a%20%231%3F.c", true),
            ("./http:é%.c", "http%3A%C3%A9%25.c", true),
            ("/my workshop/a.c", "file:///my%20workshop/a.c", false),
            ("../../../a.c", "file:///a.c", false),
            (r"~\src\a.c", "src/a.c", false),
            (r"C:\src\a b.c", "file:///C:/src/a%20b.c", false),
        ] {
            let artifact = log.artifact(path);
            assert_eq!(artifact["uri"], uri);
            assert_eq!(artifact["uriBaseId"] == ROOT, is_relative, "{path}");
        }
        assert_eq!(log.root.as_artifact("/")["uri"], "file:///my%20work/");
    }

    #[test]
    fn a_message_holds_no_link_or_placeholder() {
        let lines = [r"{0} \[see](1)".to_owned(), "double[8]\n".to_owned()];
        assert_eq!(message(lines)["text"], "{{0}} \\\\\\[see\\](1)\ndouble[8]\\n");
    }
}
