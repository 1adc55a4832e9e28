//! What the manual pages say that clap has no place for.

use cltape_settings as settings;

/// A term and its meaning.
pub type ManualItem = (&'static str, &'static str);

const TROUBLE: ManualItem = ("2", "cltape could not do the job, and has said why on stderr.");
const FINDING: ManualItem = ("1", "There is a finding at the --fail-on level.");
const TIMED_OUT: ManualItem = ("124", "The program was killed after --timeout.");
const SIGNALLED: ManualItem = ("128 + N", "Signal N killed the program.");

pub const USUAL_STATUSES: &[ManualItem] = &[("0", "It is done."), TROUBLE];

pub fn exit_statuses(command: &str) -> &'static [ManualItem] {
    match command {
        "cltape" => &[
            ("0", "Nothing is wrong."),
            ("1", "There is a finding at the --fail-on level, or a replay or diff is no match."),
            TROUBLE,
            ("others", "record and check pass on the status of the program that they ran."),
        ],
        "record" => &[
            ("the program's", "The program exited."),
            ("2", "The program cannot be started, or the trace cannot be written."),
            TIMED_OUT,
            SIGNALLED,
        ],
        "check" => &[
            (
                "the program's",
                "The program exited, and there is no finding at the --fail-on level.",
            ),
            ("1", "There is such a finding, however the program ended."),
            ("2", "The trace is partial or holds no call, or cltape could not do the job."),
            TIMED_OUT,
            SIGNALLED,
        ],
        "analyze" => &[
            ("0", "There is no finding at the --fail-on level."),
            FINDING,
            (
                "2",
                "A trace is partial or damaged, unless --fail-on is never; it holds no call; or \
                 cltape could not do the job.",
            ),
        ],
        "sanitize" => &[
            ("0", "There is no finding at the --fail-on level."),
            FINDING,
            (
                "2",
                "Some launches could not run or the trace is partial, unless --fail-on is never; \
                 or cltape could not do the job.",
            ),
        ],
        "replay" | "diff" => {
            &[("0", "The outcome is match."), ("1", "The outcome is another one."), TROUBLE]
        }
        "cut" => &[
            ("0", "The trace is written."),
            ("1", "It is written, but the launches give other results alone."),
            TROUBLE,
        ],
        "reduce" => &[
            ("0", "The reduced trace is written."),
            ("2", "The trace does not show what is to be kept, or cltape could not finish."),
        ],
        "doctor" => &[("0", "Recording works."), ("2", "Recording does not work here.")],
        _ => USUAL_STATUSES,
    }
}

const CACHE: ManualItem = (
    "XDG_CACHE_HOME",
    "The recording library and the kernels of replays are kept under cltape in this folder, by \
     default ~/.cache. Where that cannot be used, they go to a private temporary folder.",
);
const SANDBOX_READ: ManualItem = (
    "CLTAPE_SANDBOX_READ",
    "More files and folders that a driver may read in the sandbox, as a list like PATH.",
);
const LIBCLANG: ManualItem = (
    "LIBCLANG_PATH",
    "libclang 15 or later, or its folder, where that is not a usual one. It finds a kernel's \
     private memory and types, and sanitize looks for the program clang beside it.",
);
const LOADER: ManualItem =
    (settings::LOADER, "The OpenCL library to call, in place of the system's loader.");
const COLOUR: ManualItem = ("NO_COLOR", "Unless it is empty, findings are printed without colour.");
const SCRATCH: ManualItem = ("TMPDIR", "The folder for temporary files.");

/// What stands for the options of `record` when the library is loaded by hand.
const BY_HAND: [ManualItem; 8] = [
    (settings::OUTPUT, "Where the trace goes, as with -o of record."),
    (settings::MAX_SIZE, "The size at which recording stops, as with --max-size."),
    (settings::KEEP_LAST, "The size within which the end of the run is kept, as with --keep-last."),
    (settings::NO_DATA, "Set to 1, it does what --no-data does."),
    (settings::NO_CALLERS, "Set to 1, it does what --no-callers does."),
    (settings::SYNC, "Set to 1, it does what --sync does."),
    (settings::TIMING, "Set to 1, it does what --timing does."),
    (settings::FORCE_SOURCE, "Set to 1, it does what --force-source does."),
];

pub fn variables(command: &str) -> Vec<ManualItem> {
    match command {
        "cltape" | "check" => vec![LOADER, LIBCLANG, COLOUR, SCRATCH, CACHE],
        "record" => vec![LOADER, SCRATCH, CACHE],
        "doctor" => vec![LOADER, LIBCLANG, SCRATCH, CACHE],
        "shim-path" => [&BY_HAND[..], &[LOADER, CACHE]].concat(),
        "analyze" => vec![LIBCLANG, COLOUR, SCRATCH],
        "sanitize" => vec![LOADER, LIBCLANG, COLOUR, SCRATCH, CACHE, SANDBOX_READ],
        "replay" | "diff" | "reduce" | "show" | "cut" | "export" => {
            vec![LOADER, LIBCLANG, SCRATCH, CACHE, SANDBOX_READ]
        }
        "redact" | "dump" | "stats" => vec![LIBCLANG, SCRATCH],
        "devices" | "probe" => vec![LOADER],
        _ => Vec::new(),
    }
}
