//! Recording a program, replaying its trace, and judging the report.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::Value;

use crate::support::{Bench, Ran, Run, programs, repository};

/// The status of a program of `kernels/` whose device lacks what it needs.
pub const UNSUPPORTED: i32 = 77;

impl Bench {
    /// Each launch succeeds and computes nothing.
    pub fn with_dead_device(self) -> Self {
        self.with("OPENCL_LAYERS", programs().join("libdead_layer.so"))
    }

    /// See `tests/drivers/compiler_layer.c`.
    pub fn with_other_compiler(self) -> Self {
        self.with("OPENCL_LAYERS", programs().join("libcompiler_layer.so"))
    }

    /// Records a program that must succeed, and returns the path of its trace.
    #[track_caller]
    pub fn trace_of(&self, program: &str) -> PathBuf {
        self.trace_with("", &self.command(program), 0).0
    }

    /// Records a command's words with these options of `record`, which must give `status`.
    #[track_caller]
    pub fn trace_with(&self, options: &str, program: &Command, status: i32) -> (PathBuf, Ran) {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("{}.cltape", COUNT.fetch_add(1, Ordering::Relaxed));
        let mut record = self.command(&format!("cltape record -o {name} {options} --"));
        let ran = record.arg(program.get_program()).args(program.get_args()).run();
        (self.path(&name), ran.expect(status))
    }

    /// Like [`Self::trace_of`], for a program that must print what it prints alone.
    #[track_caller]
    pub fn unnoticed_trace_of(&self, program: &str) -> PathBuf {
        let alone = self.run(program).expect(0);
        let (trace, recorded) = self.trace_with("", &self.command(program), 0);
        assert_eq!(recorded.stdout, alone.stdout, "{program}");
        trace
    }

    /// Records `run_kernels` on this text, as the trace `t`.
    #[track_caller]
    pub fn record_kernels(&self, script: &str) -> Ran {
        std::fs::write(self.path("k.cl"), script).unwrap();
        self.record("t", "run_kernels k.cl")
    }

    /// The bytes that `show` writes for one argument, without NumPy's header.
    #[track_caller]
    pub fn shown_bytes(&self, words: &str) -> Vec<u8> {
        self.run(&format!("cltape show {words} -o shown.npy")).expect(0);
        let file = std::fs::read(self.path("shown.npy")).unwrap();
        file[10 + usize::from(u16::from_le_bytes([file[8], file[9]]))..].to_vec()
    }

    pub fn scenarios(&self, program: &str) -> Vec<String> {
        let list = self.run(&format!("{program} --list")).expect(0).stdout;
        assert!(!list.is_empty());
        list.lines().map(|scenario| format!("{program} {scenario}")).collect()
    }

    /// A script of `tests/corpus/`.
    pub fn corpus(&self, name: &str) -> Command {
        let mut command = self.command("bash");
        command.arg(repository().join(format!("tests/corpus/{name}.sh")));
        command
    }

    /// Exports a trace beside itself, and builds it without a warning. Returns the folder.
    #[track_caller]
    pub fn export(&self, trace: &Path) -> PathBuf {
        let folder = trace.with_extension("repro");
        self.command("cltape export -o").arg(&folder).arg(trace).run().expect(0);
        let made = self.command("make -s -C").arg(&folder).env_remove("MAKEFLAGS").run().expect(0);
        assert_eq!(made.stderr, "", "{}", folder.display());
        folder
    }

    /// Runs what [`Self::export`] has built, from another folder.
    pub fn repro(&self, folder: &Path, device: &str) -> Ran {
        self.command("env").arg(folder.join("repro")).args(device.split_whitespace()).run()
    }

    /// The rules under which `analyze` warns of a program's run.
    #[track_caller]
    pub fn rules_broken_by(&self, program: &str) -> Vec<Value> {
        let mut analysis = self.command("cltape analyze --format json");
        let report = analysis.arg(self.trace_of(program)).run().json();
        let findings = report["findings"].as_array().unwrap().iter();
        findings.filter(|it| it["severity"] != "note").map(|it| it["rule"].clone()).collect()
    }

    /// A scenario of `proofs` is correct and repeats, and its early twin is a race.
    #[track_caller]
    pub fn assert_proves(&self, scenario: &str) {
        let trace = self.unnoticed_trace_of(scenario);
        self.replay(&trace).about(scenario).matches_wholly();
        self.repro(&self.export(&trace), "").expect(0);
        assert_eq!(self.rules_broken_by(scenario), [""; 0], "{scenario}");
        let broken = self.rules_broken_by(&format!("{scenario} early"));
        assert!(broken.contains(&"host-memory-race".into()), "{scenario}: {broken:?}");
    }

    #[track_caller]
    pub fn replay(&self, trace: &Path) -> Report {
        self.replay_with("", trace)
    }

    #[track_caller]
    pub fn replay_with(&self, options: &str, trace: &Path) -> Report {
        Report::of(self.command(&format!("cltape replay --format json {options}")).arg(trace).run())
    }
}

/// What `replay --format json` printed.
#[derive(Debug)]
pub struct Report {
    pub json: Value,
    ran: Ran,
    subject: String,
}

impl Report {
    #[track_caller]
    pub fn of(ran: Ran) -> Self {
        let json = ran.json();
        let status = i32::from(json["outcome"] != "match");
        Self { json, ran: ran.expect(status), subject: String::new() }
    }

    /// Names what was recorded, for the message of a failure.
    pub fn about(self, subject: &str) -> Self {
        Self { subject: subject.to_owned(), ..self }
    }

    /// The value at a JSON pointer must be this.
    #[track_caller]
    pub fn has(self, pointer: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        let holds = self.json.pointer(pointer) == Some(&value);
        self.check(holds, &format!("{pointer} = {value}"))
    }

    /// The text or texts at a JSON pointer must contain this.
    #[track_caller]
    pub fn says(self, pointer: &str, text: &str) -> Self {
        let holds = self.json.pointer(pointer).is_some_and(|at| at.to_string().contains(text));
        self.check(holds, &format!("{text:?} in {pointer}"))
    }

    #[track_caller]
    pub fn is(self, outcome: &str) -> Self {
        self.has("/outcome", outcome)
    }

    /// A match that means something: results were compared.
    #[track_caller]
    pub fn matches(self) -> Self {
        let compared = self.json["checks"]["exact"].as_u64() > Some(0);
        self.is("match").check(compared, "an exact check")
    }

    /// A match in which every read-back was compared.
    #[track_caller]
    pub fn matches_wholly(self) -> Self {
        self.matches().has("/checks/skipped", 0)
    }

    /// The exported program must come to the same verdict as this match, by the same comparisons.
    /// It also shows a diagnosed failure that comes back, which for a replay is no difference.
    #[track_caller]
    pub fn assert_export_agrees(&self, bench: &Bench, trace: &Path) {
        let (ran, checks) = (bench.repro(&bench.export(trace), ""), &self.json["checks"]);
        let lines = || ran.stdout.lines();
        let failures: Vec<_> = lines().filter(|line| line.contains(" failed with ")).collect();
        let counts =
            lines().filter_map(|line| line.split_once("read-backs: ")?.1.split_once(" exact"));
        let exact: u64 = counts.map(|(count, _)| count.parse::<u64>().unwrap()).sum();
        let agrees = self.json["outcome"] == "match"
            && ran.status == i32::from(!failures.is_empty())
            && failures.iter().all(|line| line.ends_with("in the recording too"))
            && self.json["recorded_failures"]["reproduced"].as_u64() >= Some(failures.len() as u64)
            && checks["exact"] == exact;
        assert!(agrees, "{}: {ran}\nbut replay gave {:#}", self.subject, self.json);
    }

    /// If the trace launches kernels and reads results, it must not match where those do nothing.
    #[track_caller]
    pub fn assert_dead_device_shows(&self, trace: &Path) {
        if self.json["launches"] != 0 && self.json["checks"]["exact"] != 0 {
            let dead = Bench::on_pocl().with_dead_device().replay(trace);
            assert!(dead.json["checks"]["different"] != 0, "{}", dead.ran);
        }
    }

    #[track_caller]
    fn check(self, holds: bool, wanted: &str) -> Self {
        assert!(holds, "{}: expected {wanted} from {}", self.subject, self.ran);
        self
    }
}
