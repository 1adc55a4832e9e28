//! The memory in use is measured, however briefly it is held.

use cltape_format::read::Trace;
use cltape_model::measured::Measured;
use serde_json::{Value, json};

use crate::support::{Bench, Driver, column};

const MIB: u64 = 1 << 20;

fn cards(bench: &Bench, program: &str, status: i32) -> Value {
    bench.run(&format!("cltape record -o t -- {program}")).expect(status);
    bench.info("t")["cards"].take()
}

#[test]
fn nvml_gives_the_baseline_and_the_peak_before_a_release_an_exit_or_a_refusal() {
    for (scenario, status) in [("released", 0), ("at-exit", 0), ("refused", 128 + 9)] {
        let bench = Bench::on_cards().with("CARD_OTHERS_MIB", "800");
        let expected = json!([{
            "device": 0,
            "name": "Test Card 0",
            "pci": "0000:a1:00.0",
            "uuid": "a0a1a2a3a4a5a6a7a8a9aaabacadaeaf",
            "capacity": 1024 * MIB,
            "total": {"source": "nvml", "first": 800 * MIB, "peak": 920 * MIB},
            "processes": [{"process": 1, "source": "nvml", "peak": 120 * MIB}],
        }]);
        assert_eq!(cards(&bench, &format!("peaks {scenario}"), status), expected, "{scenario}");
        let info = bench.info("t");
        assert_eq!(
            (&info["processes"], column(&info["process_list"], "process").len()),
            (&json!(1), 1)
        );
    }
}

#[test]
fn a_card_that_the_program_never_saw_is_sampled_too() {
    let bench = Bench::on_cards().with("CARD_COUNT", "2").with("CARD_PLACES_ON", "1");
    let cards = cards(&bench, "peaks released", 0);
    assert_eq!(column(&cards, "device"), [json!(0), Value::Null]);
    assert_eq!((&cards[0]["total"]["peak"], &cards[0]["processes"]), (&json!(0), &json!([])));
    assert_eq!(cards[1]["processes"][0]["peak"], 120 * MIB);
    let report = "Memory in use at PCI 0000:a2:00.0: Test Card 1\n  all programs at most 120 MiB";
    bench.run("cltape info t").prints(report);
    bench.run("cltape replay t").expect(0);
}

#[test]
fn where_nvml_knows_other_pids_only_the_total_is_claimed() {
    let cards = cards(&Bench::on_cards().with("CARD_HIDES_PIDS", "1"), "peaks released", 0);
    assert_eq!(
        (&cards[0]["total"]["peak"], &cards[0]["processes"]),
        (&json!(120 * MIB), &json!([]))
    );
}

#[test]
fn each_process_has_its_own_figure_and_only_changes_are_written() {
    let bench = Bench::on_cards();
    let cards = cards(&bench, "two_processes --fixed", 0);
    assert_eq!(column(&cards[0]["processes"], "peak"), [600 * MIB, 600 * MIB]);
    assert_eq!(cards[0]["total"]["peak"], 600 * MIB);
    let measured = Measured::of(&Trace::open(&bench.path("t")).unwrap());
    for series in measured.cards[0].total.iter().chain(measured.cards[0].processes.values()) {
        assert!(series.samples().is_sorted_by(|a, b| a.bytes != b.bytes), "{series:?}");
        assert_eq!(series.at(u64::MAX), Some(0));
    }
}

#[test]
fn amds_free_memory_is_read_in_kibibytes() {
    let bench = Bench::on(&[Driver::Card]).with("CARD_AMD", "1").with("CARD_OTHERS_MIB", "50");
    let cards = cards(&bench, "peaks released", 0);
    assert_eq!((&cards[0]["device"], &cards[0]["pci"]), (&json!(0), &json!("0000:a1:00.0")));
    assert_eq!(cards[0]["total"], json!({"source": "amd", "first": 50 * MIB, "peak": 170 * MIB}));
}

#[test]
fn the_resident_set_includes_a_peak_that_has_passed() {
    let bench = Bench::on_pocl();
    let [without, with] = ["released", "on-host"].map(|scenario| {
        bench.record("t", &format!("peaks {scenario}"));
        bench.info("t")["process_list"][0]["resident_peak"].as_u64().unwrap()
    });
    assert!(without < 400 * MIB && with > 400 * MIB, "{without} {with}");
}
