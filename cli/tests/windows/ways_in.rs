//! However a program comes by OpenCL, each of its calls is recorded once.

use serde_json::Value;

use crate::support::{Bench, Run, column};
use crate::wine::{on_windows, programs};

/// `late.exe` makes three calls.
#[track_caller]
fn assert_once(bench: &Bench, way_in: &str) {
    assert_eq!(bench.info("t")["calls"], 3);
    assert_eq!(column(&Value::from(bench.dump("t", "process")), "way_in"), [way_in]);
}

fn layered_loader() -> String {
    on_windows(&programs().join("layered.dll"))
}

#[test]
fn grandchildren_in_other_folders_are_reached_and_nothing_is_left_there() {
    let bench = Bench::under_wine();
    let folders =
        [("launcher.exe", "a"), ("launcher.exe", "b"), ("fates.exe", "c"), ("late.exe", "d")];
    folders.iter().for_each(|(program, folder)| bench.install(program, folder));
    for program in [r"c\fates.exe threads 3", r"d\late.exe OpenCL.dll"] {
        bench
            .exe(&format!(r"record -o t -- a\launcher.exe cmd /c b\launcher.exe {program}"))
            .expect(0);
        assert_once(&bench, "export");
    }
    for (program, folder) in folders {
        assert_eq!(bench.listing(folder), [program]);
    }
    assert_eq!(bench.listing(""), ["a", "b", "c", "d", "t"]);
}

#[test]
fn a_loader_that_is_opened_by_its_path_brings_the_layer() {
    let bench = Bench::under_wine();
    bench.exe(&format!("record -o t -- late {}", layered_loader())).expect(0);
    assert_once(&bench, "layer");
}

#[test]
fn proxy_and_layer_together_record_once_even_as_two_files() {
    let bench = Bench::under_wine().with("CLTAPE_LOADER", layered_loader());
    bench.exe("record -o t -- late OpenCL.dll").expect(0);
    assert_once(&bench, "export");

    bench.install("late.exe", "own");
    bench.install_shim("own");
    bench.exe(r"record -o t -- own\late.exe OpenCL.dll").expect(0);
    assert_once(&bench, "export");
}

#[test]
fn the_loader_outlives_the_libraries_that_use_it() {
    let bench = Bench::under_wine().with("CLTAPE_LOADER", layered_loader());
    bench.exe("record -o t -- fates farewell").expect(0).prints("farewell: 0");
    assert_eq!(bench.info("t")["calls"], 3);
}

#[test]
fn a_plug_in_gets_the_shim_though_the_loader_has_the_same_name() {
    let bench = Bench::under_wine();
    bench.exe("record -o t -- fates farewell").expect(0);
    assert_eq!(bench.info("t")["calls"], 3);
}

#[test]
fn the_shims_path_is_ascii_whatever_the_users_name() {
    let bench = Bench::under_wine();
    std::fs::create_dir(bench.path("Müller")).unwrap();
    let place = format!("LOCALAPPDATA={}&", on_windows(&bench.path("Müller")));
    let mut command = bench.command(&format!("wine cmd /c set {place} cltape shim-path"));
    let ran = command.env("LC_ALL", "C.UTF-8").run().expect(0);
    assert!(ran.stdout.is_ascii(), "{ran}");
    assert_eq!(bench.listing("Müller"), ["cltape"]);
}

#[test]
fn the_dll_beside_a_program_records_it_and_its_children() {
    let bench = Bench::under_wine();
    bench.install("two_processes.exe", "own");
    bench.install("fates.exe", "own");
    bench.install_shim("own");
    let by_hand = |line: &str| bench.command(line).env("CLTAPE_OUTPUT", "t").run();
    by_hand("wine own/two_processes.exe").expect(0);
    bench.exe("analyze t").expect(1).prints("error[oversubscription]");
    assert_eq!(bench.ends("t"), ["exited with status 0"; 2]);

    by_hand("wine own/fates.exe exit 2");
    assert_eq!(bench.ends("t"), ["exited with status 1000"]);
    by_hand("wine own/fates.exe terminate 5000").expect(7);
    assert_eq!(bench.info("t")["calls"], 5000);
    by_hand("wine own/fates.exe header").expect(0);
    bench.run("cltape replay t").expect(0);
    bench.run("wine own/fates.exe threads 1").expect(0).remarks("set CLTAPE_OUTPUT");
}

#[test]
fn a_program_out_of_reach_is_no_pass() {
    let bench = Bench::under_wine();
    let ran = bench.exe(r"check -o t -- late C:\windows\system32\OpenCL.dll");
    ran.expect(2).remarks("made no OpenCL call");
    bench.exe("record -o t -- nowhere").refuses("cannot run nowhere");
}
