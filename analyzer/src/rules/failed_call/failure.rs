//! A failed call with its repeats, and what the program made of it.

use cltape_format::api::names;
use cltape_format::facts::End;
use cltape_model::text::Grouped;
use opencl_sys::CL_INVALID_KERNEL_NAME;

use super::cause::FailureCause;
use super::nature::Nature;
use crate::run::MergedRun;
use crate::{Finding, Severity, Site};

const CONSEQUENCES_SHOWN: usize = 3;

pub(super) struct FailureGroup {
    pub first: Site,
    /// The number of the latest repeat.
    pub latest: u64,
    pub count: u64,
    pub nature: Nature,
    pub is_command: bool,
    pub has_returned: bool,
    pub explained_by: Option<&'static str>,
    pub kernel: Option<String>,
    pub cause: FailureCause,
    /// The compiler's first errors.
    pub log: Vec<String>,
    /// The first call that then did the same with success.
    pub retry: Option<Site>,
    /// Whether no such call has followed the latest repeat.
    pub is_open: bool,
    /// The first calls that failed because of it, each of another function, and how many did.
    pub consequences: Vec<(Site, u64)>,
    /// The call that was given its missing result, and never returned.
    pub fatal: Option<Site>,
    /// Whether the program went on as if the call had succeeded.
    pub is_ignored: bool,
}

impl FailureGroup {
    pub fn add_consequence(&mut self, site: Site) {
        let like = self.consequences.iter().position(|(first, _)| first.function == site.function);
        match like.or((self.consequences.len() == CONSEQUENCES_SHOWN).then_some(0)) {
            Some(index) => self.consequences[index].1 += 1,
            None => self.consequences.push((site, 1)),
        }
    }

    /// `worked_at` is the process's last command that was accepted. `None` is for a failure that is
    /// not worth a finding.
    pub fn severity(&self, end: End, worked_at: u64) -> Option<Severity> {
        use Severity::{Error, Note, Warning};
        let got_no_further = self.is_open && worked_at < self.latest;
        let has_failed = end.is_crash() || end.exit_code.is_some_and(|code| code != 0);
        Some(match self.nature {
            _ if self.explained_by.is_some() => Error,
            Nature::Cancelled | Nature::OutOfScope => Note,
            _ if self.is_ignored => Error,
            Nature::Routine => return (got_no_further && has_failed).then_some(Note),
            Nature::Probe | Nature::Futile => Note,
            Nature::Fault => Error,
            Nature::Invalid if self.is_open => Error,
            Nature::Invalid => Warning,
            // A search for the best setting may well end with one that is refused.
            Nature::Refused if self.retry.is_some() => match (self.is_open, self.is_command) {
                _ if has_failed && worked_at < self.latest => Error,
                (false, false) => Note,
                _ => Warning,
            },
            Nature::Refused if got_no_further || self.is_command || end.is_crash() => Error,
            // Bindings look for a kernel by each name that is not one of their own.
            Nature::Refused if self.first.error == Some(CL_INVALID_KERNEL_NAME) => Note,
            Nature::Refused => Warning,
        })
    }

    pub fn message(&self) -> String {
        let outcome = match self.first.code() {
            Some(code) => format!("fails with {}", names::status(code)),
            None if self.has_returned => "returns null".to_owned(),
            None => "never returns".to_owned(),
        };
        format!("{} {outcome}: {}", self.first.function, self.cause.part.message)
    }

    pub fn finding(mut self, severity: Severity, run: &MergedRun) -> Finding {
        // Reading a source takes a while, and a note is not worth it.
        if severity > Severity::Note {
            self.cause.consult_source(run);
        }
        let message = self.message();
        let mut finding =
            Finding { severity, message, count: self.count, ..self.cause.part.clone() };
        let role = match &self.kernel {
            Some(kernel) => format!("is called for kernel `{kernel}`"),
            None if self.count > 1 => "is the first to fail".to_owned(),
            None => "fails".to_owned(),
        };
        finding.sites.retain(|site| site.key() != self.first.key());
        finding.sites.insert(0, Site { role, ..self.first.clone() });
        if finding.in_flight.is_empty() {
            finding.kernel.clone_from(&self.kernel);
        }
        // A launch that is refused may only be the first call to hear of another's fault.
        finding.kernel.take_if(|only| self.kernel.as_ref().is_some_and(|own| own != only));
        self.cite_consequences(&mut finding);
        let is_mendable = !self.is_ignored && self.nature != Nature::Futile;
        if let Some(retry) = self.retry.filter(|_| is_mendable) {
            finding.cite(retry, "then succeeds");
        }
        finding.notes.extend(self.log.iter().map(|line| format!("the compiler says: {line}")));
        let unchecked = "check the status of each call, and stop or fall back at the first failure";
        if self.is_ignored {
            finding.help.get_or_insert_with(|| unchecked.into());
        }
        finding
    }

    pub fn cite_consequences(&self, finding: &mut Finding) {
        for (site, count) in &self.consequences {
            let others = (*count > 1).then(|| format!(", like {} more", Grouped(count - 1)));
            let role = format!("fails as a consequence{}", others.unwrap_or_default());
            finding.cite(site.clone(), role);
        }
        if let Some(site) = &self.fatal {
            finding.cite(site.clone(), "is given the null handle, and never returns");
        }
    }
}
