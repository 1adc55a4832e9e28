//! What a user calls a program: a script by its own name, and not by its interpreter's.

use cltape_format::facts::Process;
use cltape_format::notes::file_name;

const INTERPRETERS: [&str; 11] = [
    "python", "pythonw", "pypy", "ruby", "perl", "node", "julia", "luajit", "octave", "java",
    "dotnet",
];
/// These options of theirs are followed by code, and those by a value that is no script.
const CODE_OPTIONS: [&str; 3] = ["-c", "-e", "--eval"];
const VALUE_OPTIONS: [&str; 7] = ["-W", "-X", "-I", "-t", "-cp", "-classpath", "--class-path"];

pub(super) fn program_name(process: &Process) -> Option<&str> {
    let program = process.program()?;
    let bare =
        program.trim_end_matches(".exe").trim_end_matches(|c: char| c == '.' || c.is_ascii_digit());
    let script = INTERPRETERS.contains(&bare).then(|| script(bare, &process.command[1..]));
    Some(script.flatten().map_or(program, file_name))
}

/// The first argument that is no option. That is a module's name after Python's `-m`, too.
fn script<'a>(interpreter: &str, arguments: &'a [String]) -> Option<&'a str> {
    let mut arguments = arguments.iter().map(String::as_str);
    while let Some(argument) = arguments.next() {
        let is_short = !argument.starts_with("--");
        match argument {
            "-I" if interpreter.starts_with("py") => {}
            _ if VALUE_OPTIONS.contains(&argument) => drop(arguments.next()),
            _ if !argument.starts_with('-') => return Some(argument),
            // Short options can be joined, as in `-uc`.
            _ if argument == "-" || CODE_OPTIONS.contains(&argument) => return None,
            _ if is_short && argument.len() <= 4 && argument.ends_with(['c', 'e']) => return None,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_script_takes_the_place_of_its_interpreter() {
        for (command, name) in [
            ("/usr/bin/python3.12 -u -W ignore jobs/train.py secret", "train.py"),
            ("python -I -m pytest tests", "pytest"),
            ("python.exe C:\\jobs\\train.py", "train.py"),
            ("java -cp lib -jar solver.jar", "solver.jar"),
            ("python3 -c secret", "python3"),
            ("python3 -uc secret", "python3"),
            ("python3 - secret", "python3"),
            ("python3", "python3"),
            ("./solver secret.py", "solver"),
        ] {
            let command = command.split(' ').map(String::from).collect();
            assert_eq!(program_name(&Process { command, ..Process::default() }), Some(name));
        }
    }
}
