//! The folder's `README.md`, which is the bug report.
//!
//! A trace's text stands only in fenced blocks, which it cannot end.

use std::collections::BTreeSet;

use cltape_format::api::names;
use cltape_format::device::DeviceInfo;
use cltape_format::notes::Reference;
use cltape_model::text::{Count, Printable, Size};

use crate::Diagnosis;
use crate::runtime::Runtime;
use crate::survey::Survey;
use crate::translate::MainFile;

const RUNNING: &str = "\
## Running it

It needs a C compiler, and OpenCL's headers and loader.

```sh
make        # on Windows: cmake -B build && cmake --build build
./repro     # or name a device: ./repro gpu, ./repro 1:0, ./repro PART-OF-A-NAME
```

| Exit status | Meaning |
|---|---|
| 0 | The problem did not show. |
| 1 | A call failed or a result differs. `INCONCLUSIVE` means that this device need not be the cause. The output names the line of `main.c`. |
| 2 | It could not run: the device, a function or a file is missing. |

`main.c` makes the calls of the recorded run. Queries, and failed calls that only probed, are left
out.
";

pub fn write(survey: &Survey, diagnosis: &Diagnosis, program: &MainFile) -> String {
    let mut text = "# An OpenCL test case\n\n".to_owned();
    let reference = diagnosis.reference.as_ref();
    let disagreement = reference.and_then(Reference::told);
    match (&disagreement, diagnosis.findings.first()) {
        (Some(lines), _) => text += &fenced(lines.iter().cloned()),
        (None, Some(it)) => text += &fenced([format!("{}: {}", it.label, it.message)]),
        (None, None) => {}
    }
    text += "## Expected\n\nEvery call succeeds, and the program runs to its end.";
    text += &match reference {
        _ if !program.modules.contains(&Runtime::Compare) => "\n\n".to_owned(),
        None => {
            " What it reads back is what the recorded run\nread, apart from rounding.\n\n".into()
        }
        Some(Reference { device, .. }) => {
            " What it reads back is what this device\ncomputes, apart from rounding:\n\n".to_owned()
                + &fenced([device.to_string()])
        }
    };
    text += "## What happened\n\n";
    let happenings = happenings(survey);
    text += match (disagreement.is_some(), reference.is_some_and(|it| it.is_good)) {
        (true, true) => {
            "The results differ as shown above. The reporter holds the first to be right.\n\n"
        }
        (true, false) => {
            "The results differ as shown above. Nothing here shows which is right.\n\n"
        }
        (false, _) if !happenings.is_empty() => "",
        (false, true) => "No call failed. The reporter holds the expected results to be right.\n\n",
        (false, false) => {
            "No call failed, except queries for optional features. Nothing has checked the \
             recorded results:\nwhere `./repro` does not pass, two devices differ, and either may \
             be the wrong one.\n\n"
        }
    };
    if !happenings.is_empty() {
        text += &fenced(happenings);
    }
    if let Some(device) = &diagnosis.clean_on {
        text += "The kernels are clean under `cltape sanitize`. It checked every launch for \
                 accesses out of bounds or\nmisaligned, data races, divergent barriers, reads of \
                 unwritten memory and undefined arithmetic, on:\n\n";
        text += &fenced([device.clone()]);
    }
    text += RUNNING;
    text += "\n## Recorded on\n\n";
    text.extend(program.devices.values().map(|device| fenced(describe(device))));
    let processes = || survey.model.processes().map(|(_, process)| &process.facts);
    let systems: BTreeSet<_> = processes().map(|facts| &facts.system).collect();
    let variables = processes().flat_map(|facts| &facts.environment);
    let variables: BTreeSet<_> = variables.map(|(name, value)| format!("{name}={value}")).collect();
    text += "The system, and the variables that steer OpenCL. `./repro` does not set them.\n\n";
    text += &fenced(systems.into_iter().cloned().chain(variables));
    if !program.notes.is_empty() {
        text += "## Differences from the recorded run\n\n";
        text += &fenced(program.notes.iter().cloned());
    }
    text += "## Findings\n\nWhat `cltape analyze` says of the recording. Comments in `main.c` mark \
             the calls that it cites.\n\n";
    text += &fenced(diagnosis.report.lines().map(str::to_owned));
    text.trim_end().to_owned() + "\n"
}

fn happenings(survey: &Survey) -> Vec<String> {
    let failed = survey.failures.iter().map(|(&(function, code), &count)| {
        let result = if code == 0 { "null".into() } else { names::status(code) };
        let repeats = if count > 1 { format!(", {}", Count(count, "time")) } else { String::new() };
        format!("{function} returned {result}{repeats}.")
    });
    let mut lines: Vec<_> = failed.collect();
    for (&life, number) in survey.lives.keys().zip(1..) {
        let Some(process) = survey.model.process(life) else { continue };
        let who = match survey.lives.len() {
            1 => "The program".to_owned(),
            _ => format!("Process {number}"),
        };
        for call in &process.unfinished {
            lines.push(format!("{who} never returned from {}.", call.function));
        }
        let end = process.end.unwrap_or_default();
        if end.timed_out || end.signal.is_some() || end.exit_code.is_some_and(|code| code != 0) {
            lines.push(format!("{who} {end}."));
        }
    }
    lines
}

fn describe(device: &DeviceInfo) -> Vec<String> {
    let text = |name| device.text(name).unwrap_or("unknown");
    let size = |size: Option<u64>| size.map_or("unknown".into(), |size| Size(size).to_string());
    let (memory, allocation) = (size(device.global_memory()), size(device.max_allocation()));
    let mut lines = vec![
        format!("device:    {}", device.name()),
        format!("vendor:    {}", text("CL_DEVICE_VENDOR")),
        format!("version:   {}", text("CL_DEVICE_VERSION")),
        format!("driver:    {}", text("CL_DRIVER_VERSION")),
        format!("platform:  {}, {}", device.platform_name(), text("CL_PLATFORM_VERSION")),
        format!("memory:    {memory}, and at most {allocation} in one allocation"),
    ];
    if device.emulated.is_some() {
        lines.push("emulated:  cltape held it to these limits, and ./repro does not".to_owned());
    }
    lines
}

fn fenced(lines: impl IntoIterator<Item = String>) -> String {
    let body: String = lines.into_iter().map(|line| format!("{}\n", Printable(&line))).collect();
    let longest_run = body.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest_run + 1).max(3));
    format!("{fence}text\n{body}{fence}\n\n")
}
