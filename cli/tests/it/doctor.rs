//! What `doctor` says of sound machines and of broken ones.

use crate::support::{Bench, Driver};

#[test]
fn with_a_driver_every_way_in_works() {
    let bench = Bench::on(&[Driver::Pocl, Driver::Oclgrind]);
    let mut ran = bench.run("cltape doctor").expect(0).prints("ok  libOpenCL.so.1");
    for sound in
        ["0.icd: pthread", "1.icd: Oclgrind", "ok  replays are confined", "ok  libclang", "NVML"]
    {
        ran = ran.prints(sound);
    }
    ran.prints("ok  preload").prints("ok  library path").prints("ok  layer");
}

#[test]
fn a_driver_that_does_not_load_is_named_with_the_reason() {
    let bench = Bench::on(&[Driver::Pocl, Driver::Library("libgone.so")]);
    let ran = bench.run("cltape doctor").expect(0).prints("0.icd: pthread");
    ran.prints("1.icd: libgone.so: cannot open").prints("Reinstall that driver");
}

#[test]
fn what_is_missing_comes_with_its_remedy() {
    let bench = Bench::on(&[]).with("LIBCLANG_PATH", "/nowhere");
    let ran = bench.run("cltape doctor").prints("pocl-opencl-icd").prints("libclang1");
    ran.prints("ok  preload").prints("no  layer");
}

#[test]
fn without_a_loader_that_loads_recording_does_not_work() {
    let bench = Bench::on_pocl();
    std::fs::write(bench.path("libOpenCL.so.1"), "").unwrap();
    let folder = bench.path("");
    let ran = bench.with("LD_LIBRARY_PATH", folder).run("cltape doctor").expect(2);
    ran.prints("Install a loader").remarks("recording does not work");
}
