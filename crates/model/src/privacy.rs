//! What a report that is meant to be sent leaves out: the names of hosts, home folders, and the
//! program's arguments.

use std::env;
use std::ops::Range;

use cltape_format::facts;

use crate::text::Count;

/// What stands for a home folder.
pub const HOME: &str = "~";
const HOST: &str = "HOST";

const SEPARATORS: [char; 2] = ['/', '\\'];

/// The default leaves nothing out.
#[derive(Debug, Clone, Default)]
pub struct Privacy(Option<Secrets>);

#[derive(Debug, Clone)]
struct Secrets {
    /// In lower case, the longest first.
    hosts: Vec<String>,
    /// A trace does not name its user's home folder, but it is mostly that user who reports.
    own_homes: Vec<String>,
}

impl Privacy {
    /// For a report on processes that ran on these hosts.
    pub fn of<'a>(hosts: impl IntoIterator<Item = &'a str>) -> Self {
        let home = env::home_dir();
        // A working folder is known without the links that lead to it.
        let real = home.as_ref().and_then(|home| home.canonicalize().ok());
        Self::with_homes(hosts, home.iter().chain(&real).filter_map(|home| home.to_str()))
    }

    fn with_homes<'a, 'b>(
        hosts: impl IntoIterator<Item = &'a str>,
        homes: impl IntoIterator<Item = &'b str>,
    ) -> Self {
        let names = hosts.into_iter().flat_map(|host| host.split('.').take(1).chain([host]));
        let mut hosts: Vec<_> =
            names.filter(|name| !name.is_empty()).map(str::to_ascii_lowercase).collect();
        hosts.sort_unstable_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        hosts.dedup();
        let homes = homes.into_iter().map(|home| home.trim_end_matches(SEPARATORS));
        // Containers give these to users who have no home.
        let own_homes =
            homes.filter(|home| !["", "/tmp"].contains(home)).map(String::from).collect();
        Self(Some(Secrets { hosts, own_homes }))
    }

    /// The text with `~` for each home folder, and `HOST` for each host's name.
    pub fn hide(&self, text: &str) -> String {
        let Some(secrets) = &self.0 else { return text.to_owned() };
        let lower = text.to_ascii_lowercase();
        let present = secrets.hosts.iter().filter(|host| lower.contains(*host));
        present.fold(replace(text, secrets.homes(text), HOME), |text, host| {
            let lower = text.to_ascii_lowercase();
            let found = lower.match_indices(host.as_str()).map(|(at, _)| at..at + host.len());
            replace(&text, found.filter(|place| names_host(&text, place)), HOST)
        })
    }

    /// Whether the text has a home folder to be left out.
    pub fn finds_home(&self, text: &str) -> bool {
        self.0.as_ref().is_some_and(|secrets| secrets.homes(text).next().is_some())
    }

    pub fn command(&self, process: &facts::Process) -> String {
        match (&self.0, &process.command[..]) {
            (Some(_), [program, arguments @ ..]) if !arguments.is_empty() => {
                let count = Count(arguments.len() as u64, "argument");
                format!("{} ({count} left out)", self.hide(program))
            }
            (_, whole) => self.hide(&whole.join(" ")),
        }
    }

    pub fn host<'a>(&self, process: &'a facts::Process) -> Option<&'a str> {
        self.0.is_none().then_some(&process.host)
    }
}

impl Secrets {
    fn homes(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        text.match_indices(SEPARATORS).filter_map(|(at, _)| self.home_at(text, at))
    }

    /// The home folder of the absolute path whose first separator is at `at`.
    fn home_at(&self, text: &str, at: usize) -> Option<Range<usize>> {
        let known_start = path_start(&text[..at]);
        let start = known_start.unwrap_or(at);
        let own = self.own_homes.iter().filter_map(|home| {
            // `/data/ann` is a path wherever it stands, but `/root` may be a division.
            let is_path = known_start.is_some() || home.rfind(SEPARATORS) > Some(0);
            let rest = text[start..].strip_prefix(home.as_str()).filter(|_| is_path)?;
            (!rest.starts_with(is_in_name)).then_some(start + home.len())
        });
        let usual = known_start.and_then(|_| usual_home(&text[at..])).map(|length| at + length);
        Some(start..own.max().max(usual)?)
    }
}

/// Where an absolute path begins, if one has its first separator right after this text.
fn path_start(before: &str) -> Option<usize> {
    const LONGEST_FLAG: usize = "-idirafter".len();
    let letters = before.bytes().rev().take(LONGEST_FLAG).take_while(u8::is_ascii_alphabetic);
    let (rest, word) = before.split_at(before.len() - letters.count());
    match before.as_bytes() {
        [.., drive, b':'] if drive.is_ascii_alphabetic() => {
            // One letter is a drive, also after `-I`. More are a URL's scheme, or a list's entry.
            let rest = &before[..before.len() - 2];
            let is_drive = !rest.ends_with(char::is_alphanumeric) || rest.ends_with("-I");
            Some(if is_drive { rest.len() } else { before.len() })
        }
        _ if before.ends_with("..") || before.ends_with('@') => Some(before.len()),
        _ if word.is_empty() => {
            (!before.ends_with(|c| is_in_name(c) || ")]~".contains(c))).then_some(before.len())
        }
        _ => {
            let is_flag = rest.strip_suffix('-').is_some_and(|rest| !rest.ends_with(is_in_name));
            is_flag.then_some(before.len())
        }
    }
}

/// The length of a start such as `/root`, `/home/ann`, `/gpfs/home2/ann` or `\Users\Ann Lee`.
fn usual_home(path: &str) -> Option<usize> {
    const DEEPEST: usize = 3;
    let mut end = 0;
    for depth in 0..DEEPEST {
        let folder = next_name(path, end)?;
        end = folder.end;
        match path[folder].to_ascii_lowercase().trim_end_matches(|c: char| c.is_ascii_digit()) {
            "root" if depth == 0 => return Some(end),
            "home" | "homes" | "users" => break,
            _ if depth + 1 == DEEPEST => return None,
            _ => {}
        }
    }
    let user = next_name(path, end)?;
    if matches!(&path[user.clone()], "users" | "Users") {
        return Some(next_name(path, user.end).unwrap_or(user).end);
    }
    // On Windows a user's name may have spaces and apostrophes. Only a separator shows its end.
    let rest = &path[user.end..];
    let more = rest.find(|c| !is_in_name(c) && !" '".contains(c)).unwrap_or(rest.len());
    let goes_on = path[..end].ends_with("Users")
        && rest[more..].starts_with(SEPARATORS)
        && !rest[..more].ends_with([' ', '\''])
        && !rest[..more].contains(" -");
    Some(user.end + if goes_on { more } else { 0 })
}

/// The name that follows the separator at `at`, which may be doubled as in a string of C.
fn next_name(path: &str, at: usize) -> Option<Range<usize>> {
    let start = at + path[at..].chars().take(2).take_while(|c| SEPARATORS.contains(c)).count();
    let length = path[start..].find(|c| !is_in_name(c)).unwrap_or(path.len() - start);
    (start > at && length > 0).then_some(start..start + length)
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || "_-.@+".contains(c)
}

/// A host may be called `gpu` or `main`, so a short word counts only in a path or an address.
fn names_host(text: &str, place: &Range<usize>) -> bool {
    const DISTINCTIVE: usize = 8;
    let (before, name, after) = (&text[..place.start], &text[place.clone()], &text[place.end..]);
    if before.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric) {
        return false;
    }
    let is_word = name.len() < DISTINCTIVE && name.chars().all(char::is_alphabetic);
    let is_variable = before.strip_suffix('=').is_some_and(|before| {
        let rest = before.trim_end_matches(|c: char| c.is_ascii_uppercase() || c.is_ascii_digit());
        rest.ends_with('_') && !before.rsplit(' ').next().unwrap_or_default().starts_with('-')
    });
    !is_word || is_variable || before.ends_with(['/', '\\', '@']) || after.starts_with(SEPARATORS)
}

/// The places come in order. One that overlaps an earlier one is skipped.
fn replace(text: &str, places: impl Iterator<Item = Range<usize>>, with: &str) -> String {
    let (mut replaced, mut copied) = (String::new(), 0);
    for place in places {
        if place.start >= copied {
            replaced.extend([&text[copied..place.start], with]);
            copied = place.end;
        }
    }
    replaced + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hidden(text: &str) -> String {
        Privacy::with_homes(["node17.lab.example", "gpu"], ["/data/u/ann/"]).hide(text)
    }

    #[test]
    fn home_folders_of_any_system_are_hidden() {
        for (text, expected) in [
            ("/home/ann/a.c:3: error", "~/a.c:3: error"),
            ("-I/home/ann -I /root/x -isystem/Users/ann/y", "-I~ -I ~/x -isystem~/y"),
            ("A=/data/u/ann/lib:/var/home/bob:/gpfs/fs1/home2/cy/z", "A=~/lib:~:~/z"),
            ("/home/users/ann/a and ../../home/ann/b", "~/a and ..~/b"),
            (r"-IC:\Users\Ann O'Lee\k -I c:/users/ann/k", r"-I~\k -I ~/k"),
            (r#""C:\\Users\\ann\\k" Z:\home\ann\k"#, r#""~\\k" ~\k"#),
            (r"-I C:\Users\ann -I D:\k /mnt/c/Users/ann/k", r"-I ~ -I D:\k ~/k"),
            ("\x1b[1m/data/u/ann/k @/home/ann/options", "\x1b[1m~/k @~/options"),
            ("file:///home/é/k `/home/ann`", "file:/~/k `~`"),
        ] {
            assert_eq!(hidden(text), expected);
        }
    }

    #[test]
    fn hosts_are_hidden_where_they_are_no_ordinary_word() {
        assert_eq!(hidden("NODE17.lab.example, run-node17.cltape"), "HOST, run-HOST.cltape");
        assert_eq!(hidden("/scratch/gpu/a POCL_TO=gpu:1"), "/scratch/HOST/a POCL_TO=HOST:1");
    }

    #[test]
    fn lookalikes_stay() {
        let texts = [
            "src/home/ann/a.c /usr/share/app/home/ann/a.c /data/u/anna /rooted /homework/a",
            "(a + b)/root x[1]/root a/root/2",
            "./repro gpu -DON_DEVICE=gpu node170",
        ];
        assert_eq!(texts.map(hidden), texts);
    }
}
