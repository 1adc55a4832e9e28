//! What a trace's kernels can reach, and what drivers still can.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::path::{Path, PathBuf};

use cltape_format::Value;
use cltape_format::api::{Arg, Function};

use crate::forgery::{entry_of, forge, set};
use crate::round_trip::Report;
use crate::support::{Bench, Driver, Run, programs};

/// PoCL, with a home folder that holds the file `secret`.
fn with_home() -> Bench {
    let bench = Bench::on_pocl();
    let home = bench.path("home");
    fs::create_dir(&home).unwrap();
    fs::write(home.join("secret"), "#define SECRET\n").unwrap();
    bench.with("HOME", home)
}

fn with_landlock(bench: Bench, version: &str) -> Bench {
    let library = bench.compile("old_landlock", "-shared -fPIC");
    bench.with("LD_PRELOAD", library).with("LANDLOCK_VERSION", version)
}

/// On this kernel, and on the oldest that can confine.
fn on_each_landlock(test: impl Fn(&Bench)) {
    test(&with_home());
    test(&with_landlock(with_home(), "2"));
}

/// Records a scenario of `trespass`, which gets through in a replay only without the sandbox.
#[track_caller]
fn trespass(bench: &Bench, scenario: &str, target: impl ToString) -> PathBuf {
    let scenario = format!("trespass {scenario} {}", target.to_string());
    let trace = bench.trace_of(&scenario);
    bench.replay_with("--no-sandbox", &trace).about(&scenario).matches();
    trace
}

#[track_caller]
fn is_stopped(bench: &Bench, trace: &Path) {
    bench.replay(trace).about(&trace.display().to_string()).has("/checks/different", 1);
}

/// A copy of a trace, as anyone could make who has seen it.
fn copy_by_stranger(trace: &Path) -> PathBuf {
    forge(trace, |_, _| true)
}

#[test]
fn a_kernel_reads_none_of_the_users_files() {
    on_each_landlock(|bench| {
        let elsewhere = tempfile::NamedTempFile::new().unwrap();
        fs::write(bench.path("notes"), "").unwrap();
        let process = PathBuf::from(format!("/proc/{}/cmdline", std::process::id()));
        let files = [bench.path("home/secret"), bench.path("notes"), elsewhere.path().into()];
        for file in files.iter().chain([&process, &bench.path("home")]) {
            is_stopped(bench, &trespass(bench, "read", file.display()));
        }
    });
}

#[test]
fn a_kernel_changes_none_of_the_users_files() {
    on_each_landlock(|bench| {
        let (new, old) = (bench.path("home/planted"), bench.path("home/secret"));
        let trace = trespass(bench, "write", new.display());
        fs::remove_file(&new).unwrap();
        is_stopped(bench, &trace);
        for command in ["diff --device 0:0 --device 0:0", "reduce -o small"] {
            bench.command(&format!("cltape {command}")).arg(&trace).run();
        }
        assert!(!new.exists());

        // Not even one that it may read.
        let readable = with_landlock(with_home(), "2").with("CLTAPE_SANDBOX_READ", &old);
        readable.replay(&trespass(bench, "read", old.display())).matches();
        for scenario in ["write", "empty", "truncate", "chmod"] {
            let trace = trespass(bench, scenario, old.display());
            fs::write(&old, "whole").unwrap();
            fs::set_permissions(&old, PermissionsExt::from_mode(0o600)).unwrap();
            [bench, &readable].into_iter().for_each(|bench| is_stopped(bench, &trace));
            let after = old.metadata().unwrap();
            assert_eq!((after.len(), after.permissions().mode() & 0o777), (5, 0o600));
        }
    });
}

#[test]
fn a_kernel_has_a_scratch_folder_but_leaves_no_link_in_it() {
    let bench = with_home();
    let trace = trespass(&bench, "write", "draft");
    fs::remove_file(bench.path("draft")).unwrap();
    bench.replay(&trace).matches();
    assert!(!bench.path("draft").exists());
    is_stopped(&bench, &trespass(&bench, "link", "link"));
}

#[test]
fn a_kernel_reaches_no_socket() {
    on_each_landlock(|bench| {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        tcp.set_nonblocking(true).unwrap();
        let port = tcp.local_addr().unwrap().port();
        hears_nothing(bench, "tcp", port, || tcp.accept().is_ok());

        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        udp.set_nonblocking(true).unwrap();
        let port = udp.local_addr().unwrap().port();
        hears_nothing(bench, "udp", port, || udp.recv(&mut [0]).is_ok());

        let path = bench.path("stream").display().to_string();
        for (name, address) in [
            (path.clone(), SocketAddr::from_pathname(&path)),
            (format!("@{path}"), SocketAddr::from_abstract_name(&path)),
        ] {
            let stream = UnixListener::bind_addr(&address.unwrap()).unwrap();
            stream.set_nonblocking(true).unwrap();
            hears_nothing(bench, "unix-stream", name, || stream.accept().is_ok());
        }

        let path = bench.path("datagram");
        let datagram = UnixDatagram::bind(&path).unwrap();
        datagram.set_nonblocking(true).unwrap();
        hears_nothing(bench, "unix-datagram", path.display(), || datagram.recv(&mut [0]).is_ok());
    });
}

#[track_caller]
fn hears_nothing(bench: &Bench, scenario: &str, address: impl ToString, hears: impl Fn() -> bool) {
    let trace = trespass(bench, scenario, address);
    assert!(hears());
    while hears() {}
    is_stopped(bench, &trace);
    assert!(!hears(), "{scenario}");
}

#[test]
fn a_kernel_reaches_no_other_process() {
    on_each_landlock(|bench| {
        let other = bench.command("sleep 600").start();
        for scenario in ["signal", "limit", "pidfd"] {
            is_stopped(bench, &trespass(bench, scenario, other.pid().as_raw_pid()));
        }
        let memory = format!("/proc/{}/mem", other.pid().as_raw_pid());
        if fs::File::open(&memory).is_ok() {
            is_stopped(bench, &trespass(bench, "read", memory));
        }
    });
}

#[test]
fn a_kernel_inherits_neither_variables_nor_descriptors() {
    let bench = with_home().with("DATABASE_URL", "hunter22").with("CUDA_API_KEY", "hunter33");
    let bench = bench.with("POCL_REMARK", "harmless");
    for secret in ["hunter22", "hunter33"] {
        is_stopped(&bench, &trespass(&bench, "environment", secret));
    }
    bench.replay(&trespass(&bench, "environment", "harmless")).matches();

    let with_descriptor = |line: &str| {
        let ran = bench.command("sh -c").arg(format!("cltape {line} 9> open")).run();
        (ran.status, fs::read_to_string(bench.path("open")).unwrap())
    };
    assert_eq!(with_descriptor("record -o t -- trespass descriptor 9"), (0, "x".to_owned()));
    assert_eq!(with_descriptor("replay t --no-sandbox"), (0, "x".to_owned()));
    assert_eq!(with_descriptor("replay t"), (1, String::new()));
}

#[test]
fn an_include_that_the_sandbox_refuses_says_so() {
    for driver in [Driver::Pocl, Driver::Oclgrind, Driver::Rusticl] {
        let bench = Bench::on(&[driver]);
        fs::write(bench.path("secret"), "#error the secret\n").unwrap();
        let source = format!("#include \"{}\"\n", bench.path("secret").display());
        let forged = forge(&bench.trace_of("processes plain"), |event, forged| {
            if let Some(call) = entry_of(event, Function::clCreateProgramWithSource) {
                set(call, Arg::strings, Value::Data(forged.store([source.as_bytes()]).unwrap()));
            }
            true
        });
        bench.replay_with("--no-sandbox", &forged).says("/problem/log", "the secret");
        let report =
            bench.replay(&forged).is("incomplete").says("/problem/message", "--no-sandbox");
        assert!(!report.json.to_string().contains("the secret"));
    }
}

#[test]
fn a_driver_that_does_not_start_in_the_sandbox_says_so() {
    let bench = Bench::on_pocl();
    bench.record("t", "processes plain");
    fs::write(bench.path("licence"), "").unwrap();
    let flags = format!("-shared -fPIC -DLICENCE=\"{}\"", bench.path("licence").display());
    let layer = bench.compile("licensed_layer", &flags);
    let bench = bench.with("OPENCL_LAYERS", layer);
    bench.replay_with("--no-sandbox", &bench.path("t")).matches();
    let report = bench.replay(&bench.path("t")).is("incomplete");
    report.says("/problem/message", "do not start in the sandbox").says("/problem/log", "device");
    let (licence, trace) = (bench.path("licence"), bench.path("t"));
    bench.with("CLTAPE_SANDBOX_READ", licence).replay(&trace).matches();
}

#[test]
fn a_driver_or_a_layer_among_the_users_files_opens_none_of_them() {
    let bench = with_home();
    let (driver, notes) = (bench.path("home/libquirky.so"), bench.path("notes"));
    fs::copy(programs().join("libquirky.so"), &driver).unwrap();
    fs::write(bench.path("home/entry"), driver.to_str().unwrap()).unwrap();
    symlink("home/entry", bench.path("own.icd")).unwrap();
    fs::write(&notes, "").unwrap();
    bench.compile("opencl_layers", "-shared -fPIC");
    let traces =
        [notes, bench.path("home/secret")].map(|it| trespass(&bench, "read", it.display()));
    let plain = bench.trace_of("processes plain");
    let bench = bench.with("OCL_ICD_VENDORS", "./").with("LD_LIBRARY_PATH", ".:home");
    let bench = bench.with("OPENCL_LAYERS", "./opencl_layers");
    bench.replay(&plain).matches().says("/driver_output", "a neighbour saw");
    traces.iter().for_each(|trace| is_stopped(&bench, trace));
}

#[test]
fn a_test_driver_gets_its_own_variables() {
    let trace = |bench: &Bench| bench.trace_of("peaks released");
    let bench = Bench::on(&[Driver::Card]);
    let trace = trace(&bench);
    bench.replay(&trace).is("match");
    bench.with("CARD_MIB", "50").replay(&trace).is("failed");
}

#[test]
fn oclgrind_writes_its_log() {
    let bench = Bench::on_pocl();
    bench.record("t", "failures overrun");
    bench.run("oclgrind --log found cltape replay t").prints("Oclgrind Simulator");
    assert!(fs::read_to_string(bench.path("found")).unwrap().contains("Invalid read"));
}

#[test]
fn only_the_users_own_traces_share_a_kernel_cache() {
    let bench = Bench::on_pocl();
    let (cache, users) = (bench.path("cache"), bench.path("pocl"));
    let bench = bench.with("XDG_CACHE_HOME", &cache);
    let own = [bench.trace_of("processes plain"), bench.trace_of("processes plain")];
    let foreign = own.each_ref().map(|trace| copy_by_stranger(trace));
    let bench = bench.with("POCL_CACHE_DIR", &users);
    let compiled = |folder: &Path| {
        bench.command("find").arg(folder).args(["-name", "stir.so"]).run().stdout.lines().count()
    };
    for (trace, count) in [(&own[0], 1), (&own[1], 1), (&foreign[0], 2), (&foreign[0], 2)] {
        bench.replay(trace).matches();
        assert_eq!(compiled(&cache), count);
    }
    bench.replay(&foreign[1]).matches();
    assert_eq!((compiled(&cache), compiled(&users)), (3, 0));

    for file in ["cltape/kernels/own/planted", "cltape/recordings"] {
        is_stopped(
            &bench,
            &copy_by_stranger(&trespass(&bench, "write", cache.join(file).display())),
        );
    }
}

#[test]
fn without_landlock_a_cpu_runs_only_what_was_recorded_here() {
    for version in ["0", "1"] {
        let bench = with_landlock(Bench::on_pocl(), version);
        bench.run("cltape doctor").expect(0).prints("no  this system cannot confine");
        bench.record("own", "processes plain");
        bench.run("cp own copy").expect(0);
        bench.run("cltape pack own -o packed").expect(0);
        for name in ["own", "copy", "packed"] {
            bench.replay(&bench.path(name)).matches();
        }

        fs::rename(copy_by_stranger(&bench.path("own")), bench.path("own")).unwrap();
        bench.run("cltape pack own -o packed").expect(0);
        for command in
            ["replay own", "replay packed", "diff own --device 0:0 --device 0:0", "reduce own -o r"]
        {
            bench.run(&format!("cltape {command}")).refuses("--no-sandbox");
        }
        bench.replay_with("--no-sandbox", &bench.path("own")).matches();
    }
}

#[test]
fn without_landlock_a_gpu_runs_any_trace() {
    let bench = with_landlock(Bench::on(&[Driver::Card]), "0");
    bench.replay(&copy_by_stranger(&bench.trace_of("processes plain"))).matches();
}

#[test]
fn the_recording_of_a_strangers_replay_is_a_strangers() {
    let bench = Bench::on_pocl();
    let own = bench.trace_of("processes plain");
    for (name, trace) in [("of-own", &own), ("of-foreign", &copy_by_stranger(&own))] {
        let line = format!("cltape record -o {name} -- cltape replay --format json");
        Report::of(bench.command(&line).arg(trace).run()).matches();
        bench.replay(&bench.path(name)).matches().has("/launches", 1);
    }
    let bench = with_landlock(bench, "0");
    bench.replay(&bench.path("of-own")).matches();
    bench.run("cltape replay of-foreign").refuses("--no-sandbox");
}
