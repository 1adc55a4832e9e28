//! The kernels of `tests/sanitize/`, whose comments say what must be found on which line.

use std::collections::BTreeSet;
use std::fs;

use crate::support::{Bench, repository};

impl Bench {
    /// It must check every launch, and find all that is marked and nothing else. The kernels are
    /// recorded without running, since some would crash the driver.
    #[track_caller]
    pub fn finds_the_marked_faults(&self, name: &str) {
        self.finds_the_faults_from(Self::on_pocl(), name);
    }

    #[track_caller]
    pub fn finds_the_faults_from(&self, recorder: Self, name: &str) {
        let recorded = recorder.with_dead_device();
        recorded.record_kernels(&text_of(name));
        let command = format!(
            "cltape sanitize {} --format json --fail-on never --timeout 900",
            recorded.path("t").display()
        );
        let report = self.run(&command).expect(0).json();
        assert_eq!(report["not_checked"], serde_json::json!([]), "{name}");
        assert_eq!(report["launches"]["unchecked"], 0, "{name}");
        let found = report["findings"].as_array().unwrap().iter().flat_map(|finding| {
            let lines = ["source", "other_source"].map(|key| finding[key]["line"].as_u64());
            lines.into_iter().flatten().map(|line| (line, finding["rule"].as_str().unwrap()))
        });
        let text = text_of(name);
        let marked = (1..)
            .zip(text.lines())
            .filter_map(|(line, text)| Some((line, text.split_once("// finds ")?.1)));
        assert_eq!(found.collect::<BTreeSet<_>>(), marked.collect(), "{name}");
    }
}

pub fn text_of(name: &str) -> String {
    fs::read_to_string(repository().join(format!("tests/sanitize/{name}.cl"))).unwrap()
}
