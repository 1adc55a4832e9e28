//! A supervised child's job, replies and end. Each test runs itself again as its own child.

use std::path::PathBuf;
use std::process::{self, Command};
use std::time::Duration;
use std::{env, fs, thread};

use cltape_process::child::{self, Child, Parent};
use serde::de::DeserializeOwned;

const IS_CHILD: &str = "CLTAPE_TEST_CHILD";
const LONG: Duration = Duration::from_secs(60);

/// The command that runs the calling test again. There, this does `work` and does not return.
fn child_that<J: DeserializeOwned>(work: impl FnOnce(J, Parent)) -> Command {
    if env::var_os(IS_CHILD).is_some() {
        let (job, parent) = child::accept().unwrap();
        work(job, parent);
        process::exit(7);
    }
    let mut command = child::command(&child::own_command("--exact").unwrap()).unwrap();
    command.arg(thread::current().name().unwrap()).env(IS_CHILD, "1");
    command
}

#[test]
fn a_job_larger_than_any_pipe_is_answered() {
    let mut command = child_that(|job: String, mut parent| {
        cltape_system::limit_memory(1 << 30).unwrap();
        parent.reply(&job.len()).unwrap();
    });
    let (end, reply) = Child::run(&mut command, &"x".repeat(4 << 20), LONG).unwrap();
    assert_eq!((end.exit_code, reply), (Some(7), Some(4 << 20)));
}

#[test]
fn the_last_reply_outlives_a_crash() {
    let mut command = child_that(|last: u32, mut parent| {
        (0..=last).for_each(|step| parent.reply(&step).unwrap());
        process::abort();
    });
    let (end, reply) = Child::run(&mut command, &3, LONG).unwrap();
    assert_eq!((end.is_crash(), reply), (true, Some(3)), "{end}");
}

#[test]
fn a_hang_is_a_timeout() {
    let mut command = child_that(|(), _| thread::sleep(LONG));
    let (end, reply) = Child::run::<()>(&mut command, &(), Duration::from_millis(100)).unwrap();
    assert_eq!((end.timed_out, reply), (true, None));
}

#[test]
#[cfg_attr(windows, ignore = "a child is tied to the whole process there")]
fn a_child_dies_with_the_thread_that_started_it() {
    let mut command = child_that(|ready: PathBuf, _| {
        fs::write(ready, "").unwrap();
        thread::sleep(LONG);
    });
    let folder = tempfile::tempdir().unwrap();
    let ready = folder.path().join("ready");
    let starter = thread::spawn(move || {
        let mut child = Child::start(&mut command, &ready).unwrap();
        while !ready.exists() {
            assert_eq!(child.wait(Duration::from_millis(10)).unwrap(), None);
        }
        child
    });
    let end = starter.join().unwrap().wait(2 * LONG).unwrap().unwrap();
    assert_eq!(end.to_string(), "was killed by SIGKILL");
}
