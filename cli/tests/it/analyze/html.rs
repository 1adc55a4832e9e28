//! The HTML report, as Chromium shows it.

use std::fs;

use cltape_format::facts::End;
use serde_json::{Value, json};

use super::synthetic::{Card, Program};
use super::{Report, small_pocl};
use crate::stats::script::Script;
use crate::support::{Bench, Run, column, programs};

const STRANGE: &str =
    "</script></style></title></pre><img src=x onerror=\"a()\">'&lt;\u{1b}[2J\u{202e}!";
const SPELT_OUT: &str =
    r#"</script></style></title></pre><img src=x onerror="a()">'&lt;\u{1b}[2J\u{202e}!"#;

/// What `visitor.html` finds in the report that these arguments of `analyze` give.
struct Visit(Value);

impl Visit {
    /// It also checks what must hold of every page.
    fn of(bench: &Bench, arguments: &str) -> Self {
        let options = "--format html --report report.html --fail-on never";
        bench.run(&format!("cltape analyze {options} {arguments}")).expect(0);
        fs::write(bench.path("visitor.html"), include_str!("visitor.html")).unwrap();
        let mut browser = bench.command(
            "chromium --headless --disable-gpu --disable-quic --no-first-run --disable-sync \
             --disable-background-networking --disable-component-update --user-data-dir=browser \
             --allow-file-access-from-files --enable-logging=stderr --dump-dom",
        );
        // Chromium refuses to run as root with its sandbox.
        browser.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let ran = browser.arg(bench.path("visitor.html")).run().expect(0);
        let is_complaint = |line: &&str| line.contains("CONSOLE") && !line.contains("sandboxed");
        assert_eq!(ran.stderr.lines().find(is_complaint), None);
        let output = ran.stdout.split("<output>").nth(1).and_then(|rest| rest.split('<').next());
        let seen: Value = serde_json::from_str(output.unwrap()).unwrap();
        for page in [&seen["plain"], &seen["live"]] {
            let figures = ["scripts", "handlers", "requests", "overflow"].map(|key| &page[key]);
            assert_eq!(json!(figures), json!([1, 0, 0, 0]));
            assert_eq!(
                (&page["is_styled"], &page["sections"][0]),
                (&json!(true), &json!("Findings"))
            );
            assert!(page["shapes"].as_u64() > Some(1));
        }
        assert_eq!(seen["plain"]["buttons"], 0);
        Self(seen)
    }

    /// What can be read with scripts off.
    fn text(&self) -> &str {
        self.0["plain"]["text"].as_str().unwrap()
    }

    #[track_caller]
    fn shows(&self, text: &str) {
        let is_there = self.text().to_lowercase().contains(&text.replace('`', "").to_lowercase());
        assert!(is_there, "expected {text:?} in {}", self.text());
    }
}

#[test]
fn the_page_says_all_that_the_text_does_and_answers_the_keyboard() {
    let bench = small_pocl();
    let finding = Report::on(&bench, "two_processes").only("error[oversubscription]");
    let visit = Visit::of(&bench, "t");
    let notes = finding["notes"].as_array().unwrap();
    for text in notes.iter().chain([&finding["message"], &finding["help"]]) {
        visit.shows(text.as_str().unwrap());
    }
    for text in [
        &format!("call {}", finding["calls"][0]),
        "creating a buffer succeeds however full",
        "predicted 1.17 GiB of 1 GiB",
        "process 2 peak 600 MiB, measured",
        "by the resident set",
        "until the program learnt of the end",
        "kernel void",
        "POCL_MEMORY_LIMIT=1",
    ] {
        visit.shows(text);
    }

    let used = &visit.0["use"];
    assert!(used["memory"].as_str().unwrap().contains("MiB"), "{used}");
    assert!(used["queue"].as_str().unwrap().contains("\ncall "), "{used}");
    assert_eq!(used["zoom"], json!([1000, 250]));
    assert_ne!(used["theme"][0], used["theme"][1]);
}

#[test]
fn a_long_run_is_folded_and_keeps_its_peak() {
    let bench = Bench::on_pocl();
    bench.run("cltape record -o t --timing -- churn 3000 2").expect(0);
    let visit = Visit::of(&bench, "t");
    for text in [
        "predicted 24 MiB",
        "Peaks are exact",
        "6,000 commands are shown as timed by the device",
        "on device 0, 6,000 commands",
        "share a bar",
        "3,000 allocations",
        "the 200 largest",
    ] {
        visit.shows(text);
    }
    assert!(fs::metadata(bench.path("report.html")).unwrap().len() < 1 << 20);
    let [largest, smallest] = [0, 1].map(|turn| visit.0["use"]["sort"][turn].as_str().unwrap());
    assert!(largest.contains("24 MiB") && !smallest.contains("24 MiB"), "{largest} {smallest}");
}

#[test]
fn a_run_without_findings_opens_with_its_end_and_its_time() {
    let bench = Bench::on_pocl();
    bench.run("slow repeated-upload fixed").expect(0);
    bench.run("cltape record -o t --timing -- slow repeated-upload").expect(0);
    let visit = Visit::of(&bench, "t");
    let top = visit.text().split("clEnqueueWriteBuffer").next().unwrap();
    for text in ["It exited with status 0", "waits for transfers", "repeated-upload", "was busy"] {
        assert!(top.contains(text), "expected {text:?} in {top}");
    }
    visit.shows("data of look, buffer");
}

#[test]
fn the_page_has_the_scripts_name_and_one_figure_for_its_peak() {
    let bench = Bench::on_pocl();
    std::os::unix::fs::symlink(programs().join("slow"), bench.path("python3")).unwrap();
    bench.record("t", "./python3 round-trip fixed");
    let page = bench.run("cltape analyze t --format html").expect(0).prints("<h1>round-trip</h1>");
    let before = page.stdout.split(" resident at its peak").next().unwrap();
    let peak = format!("peak {}, by the resident set", before.rsplit('>').next().unwrap());
    page.prints(&peak);
}

#[test]
fn a_rule_that_was_not_checked_has_not_found_nothing() {
    let bench = Bench::on(&[]);
    let program = Program::start(&bench, "t", &[Card::NVIDIA]);
    program.child(&[Card::NVIDIA]).end(End::default());
    program.end(End { signal: Some(11), ..End::default() });
    let report = Report::of(&bench, "t").0;
    let page = bench
        .run("cltape analyze t --format html")
        .prints("Process 1 was killed by SIGSEGV")
        .stdout;
    let silent = page.split("found nothing").nth(1).unwrap().split("</details>").next().unwrap();
    let (gaps, findings) =
        (column(&report["not_checked"], "rule"), column(&report["findings"], "rule"));
    assert!(!gaps.is_empty() && silent.contains(">leak<"), "{report:#}");
    for rule in gaps.iter().chain(&findings) {
        assert!(!silent.contains(rule.as_str().unwrap()), "{rule} in {silent}");
    }
}

#[test]
fn a_mostly_idle_queue_is_drawn_low() {
    let bench = Bench::on(&[]);
    // The first has a bar for each launch, and the second is folded.
    for launches in [1000, 20_000] {
        let mut script = Script::start(&bench, "t");
        let kernel = script.kernel("k");
        for _ in 0..launches {
            let launch = script.launch(kernel);
            script.wait(100_000);
            script.time(launch, 0, 100_000);
            script.now += 700_000;
        }
        script.end();
        let page = bench.run("cltape analyze t --format html --fail-on never").expect(0).stdout;
        let bars = page.split("<rect class=\"kernel").filter(|rest| rest.starts_with([' ', '"']));
        let height =
            |bar: &str| bar.split("height=\"").nth(1)?.split('"').next()?.parse::<f64>().ok();
        let heights: Vec<_> = bars.filter_map(height).collect();
        let mean = heights.iter().sum::<f64>() / heights.len() as f64;
        assert!((1.8..2.4).contains(&mean), "an eighth of 16 pixels is not {mean}");
    }
}

#[test]
fn measured_memory_is_drawn_even_on_a_card_that_the_program_never_saw() {
    let bench = Bench::on(&[]);
    let mut program = Program::start(&bench, "t", &[Card::NVIDIA]);
    program.sample(0, false, 1 << 30);
    let (kernel, buffer) = (program.kernel("k", 0), program.buffer(1 << 29, 0, 0));
    program.launch(kernel, &[buffer], 0);
    program.sample(0, true, 700 << 20);
    program.sample(0, false, 1724 << 20);
    program.sample(5, true, 300 << 20);
    program.finish();
    let visit = Visit::of(&bench, "t");
    for text in [
        "measured peak 700 MiB, by NVML",
        "all programs peak 1.68 GiB",
        "A card that the program never saw",
        "measured peak 300 MiB",
    ] {
        visit.shows(text);
    }
}

#[test]
fn the_page_counts_no_refused_launch_and_claims_no_unknown_fit() {
    let bench = Bench::on(&[]);
    let mut program = Program::start(&bench, "t", &[Card::NVIDIA]);
    let kernel = program.kernel("k", 0);
    for status in [0, 0, opencl_sys::CL_INVALID_WORK_GROUP_SIZE] {
        program.launch(kernel, &[], status);
    }
    program.finish();
    let page = bench.run("cltape analyze --format html --profile all --fail-on never t").expect(0);
    page.prints("not known: the profile lacks its memory")
        .prints(r#"<td class="number" data-value="2">2<"#);
}

#[test]
fn text_from_a_trace_stays_text() {
    let bench = Bench::on_pocl().with("POCL_NOTE", STRANGE);
    let program = bench.compile("strange_text", "-lOpenCL");
    bench.command("cltape record -o <img>&t --").arg(program).arg(STRANGE).run().expect(0);
    let mut program = Program::start(&bench, "names", &[Card { name: STRANGE, ..Card::NVIDIA }]);
    let kernel = program.kernel(STRANGE, 0);
    let buffers = [(); 5].map(|()| program.buffer(1 << 30, 0, 0));
    program.launch(kernel, &buffers[..4], 0);
    program.launch(kernel, &buffers, -4);
    program.finish();

    let visit = Visit::of(&bench, "<img>&t names --keep-personal");
    for before in ["in the source: ", "POCL_NOTE=", "strange_text ", "Device 0 ", "\n"] {
        visit.shows(&format!("{before}{SPELT_OUT}"));
    }
    for text in ["Build log\n", "in the log: </script>", "of <img>&t"] {
        visit.shows(text);
    }
    visit.shows("of names: clEnqueueTask returns CL_MEM_OBJECT_ALLOCATION_FAILURE");
    assert!(!visit.0["live"]["elements"].as_array().unwrap().contains(&json!("img")));
    let page = fs::read_to_string(bench.path("report.html")).unwrap();
    assert!(!page.contains(['\u{1b}', '\u{202e}']));
    assert!(page.contains("content=\"default-src 'none';") && !page.contains("unsafe-"));
}
