//! The statuses with which Windows ends a process. A trace from there is read on any system.

const SIGINT: i32 = 2;
const SIGILL: i32 = 4;
const SIGTRAP: i32 = 5;
const SIGABRT: i32 = 6;
const SIGBUS: i32 = 7;
const SIGFPE: i32 = 8;
const SIGSEGV: i32 = 11;

/// Each with the signal that Linux sends for the same cause.
const KNOWN: [(u32, &str, i32); 17] = [
    (0x4000_0015, "STATUS_FATAL_APP_EXIT", SIGABRT),
    (0x8000_0001, "STATUS_GUARD_PAGE_VIOLATION", SIGSEGV),
    (0x8000_0002, "STATUS_DATATYPE_MISALIGNMENT", SIGBUS),
    (0x8000_0003, "STATUS_BREAKPOINT", SIGTRAP),
    (0xc000_0005, "STATUS_ACCESS_VIOLATION", SIGSEGV),
    (0xc000_0006, "STATUS_IN_PAGE_ERROR", SIGBUS),
    (0xc000_001d, "STATUS_ILLEGAL_INSTRUCTION", SIGILL),
    (0xc000_0094, "STATUS_INTEGER_DIVIDE_BY_ZERO", SIGFPE),
    (0xc000_0095, "STATUS_INTEGER_OVERFLOW", SIGFPE),
    (0xc000_00fd, "STATUS_STACK_OVERFLOW", SIGSEGV),
    (0xc000_0135, "STATUS_DLL_NOT_FOUND", SIGABRT),
    (0xc000_0139, "STATUS_ENTRYPOINT_NOT_FOUND", SIGABRT),
    (0xc000_013a, "STATUS_CONTROL_C_EXIT", SIGINT),
    (0xc000_0374, "STATUS_HEAP_CORRUPTION", SIGABRT),
    // Also what `abort` gives, with the Universal C Runtime.
    (0xc000_0409, "STATUS_STACK_BUFFER_OVERRUN", SIGABRT),
    (0xe043_4352, "an unhandled .NET exception", SIGABRT),
    (0xe06d_7363, "an unhandled C++ exception", SIGABRT),
];

pub(crate) fn name(status: u32) -> Option<&'static str> {
    KNOWN.iter().find(|known| known.0 == status).map(|known| known.1)
}

/// `None` for what a program may well return from `main`, such as -1 or an `HRESULT`.
pub(crate) fn signal_for(status: u32) -> Option<i32> {
    let is_system_error = status >> 28 == 0xc;
    let known = KNOWN.iter().find(|known| known.0 == status);
    known.map(|known| known.2).or(is_system_error.then_some(SIGABRT))
}

#[cfg(test)]
mod tests {
    use crate::facts::End;

    #[test]
    fn crashes_kills_and_exits_are_told_apart() {
        for (status, has_exited, is_crash, text) in [
            (0, false, false, "exited with status 0"),
            (u32::MAX, true, false, "exited with status -1"),
            (0x8007_0005, true, false, "exited with status -2147024891"),
            (1, false, false, "was terminated with status 1"),
            (0xc000_013a, true, false, "was ended by STATUS_CONTROL_C_EXIT"),
            (0xc000_0005, false, true, "was ended by STATUS_ACCESS_VIOLATION"),
            (0xc000_008e, false, true, "was terminated with status 0xc000008e"),
        ] {
            let end = End::on_windows(status, has_exited);
            assert_eq!((end.is_crash(), &*end.to_string()), (is_crash, text));
            assert_eq!(end.exit_code.is_some(), text.starts_with("exited"));
        }
    }
}
