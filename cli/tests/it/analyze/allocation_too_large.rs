use serde_json::json;

use super::{MIB, Report, assert_says, figures, small_pocl};
use crate::support::{Bench, Driver, column};

const ERROR: &str = "error[allocation-too-large]";

#[test]
fn the_write_to_the_null_handle_is_a_consequence() {
    let finding = Report::on(&small_pocl(), "capacity large-ignored").only(ERROR);
    assert_eq!(figures(&finding), [Some(300 * MIB), Some(256 * MIB)]);
    assert_eq!(column(&finding["sites"], "error"), [json!(-61), json!(-38)]);
    assert_says(&finding, "CL_MEM_READ_ONLY");
    assert_says(&finding, "split it into 2");
}

#[test]
fn what_exceeds_the_whole_device_cannot_be_split() {
    let finding = Report::on(&small_pocl(), "capacity larger-than-device").only(ERROR);
    assert_says(&finding, "more than the whole device");
    assert!(!finding.to_string().contains("split"), "{finding:#}");
}

#[test]
fn images_and_svm_have_the_same_maximum() {
    let bench = small_pocl();
    for (scenario, noun) in [("large-image", "one image"), ("large-svm", "one SVM allocation")] {
        let finding = Report::on(&bench, &format!("capacity {scenario}")).only(ERROR);
        assert_eq!(figures(&finding), [Some(300 * MIB), Some(256 * MIB)]);
        assert_says(&finding, noun);
    }
}

#[test]
fn a_driver_that_lets_it_pass_makes_it_a_warning() {
    let report = Report::on(&Bench::on(&[Driver::Oclgrind]), "capacity large-passed");
    let finding = report.only("warning[allocation-too-large]");
    assert_eq!(figures(&finding), [Some(129 * MIB), Some(128 * MIB)]);
}

#[test]
fn each_variable_is_explained_for_this_driver() {
    let bench = small_pocl().with("GPU_MAX_ALLOC_PERCENT", "100");
    let finding = Report::ending_with(&bench, "-- apu_limit", 1).only(ERROR);
    assert_says(&finding, "POCL_MEMORY_LIMIT=1 caps");
    assert_says(
        &finding,
        "GPU_MAX_ALLOC_PERCENT=100 is for AMD's driver, and means nothing to PoCL",
    );
    Report::on(&bench, "apu_limit --fixed").assert_clean();
}
