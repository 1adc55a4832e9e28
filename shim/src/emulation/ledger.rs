//! How much of each physical device's memory the processes of a run hold.
//!
//! The file has a row for each process and device: the device's key, and a number of bytes. A row
//! counts only while its first byte is locked, so the system itself gives back what a process held
//! when it dies or becomes another program.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::mem;
use std::path::PathBuf;

use cltape_system::{FileState, is_locked_by_another, lock_byte, open_private, unlock_byte};

use crate::complaints::complain;

/// The same for one physical device in every process.
pub type DeviceKey = u64;

const ROW: u64 = 16;
/// The byte whose lock lets a process read and write the rows. No row starts there.
const TURN: u64 = 1;

pub struct Ledger {
    /// `None` once the file has failed, from when this process is counted alone.
    path: Option<PathBuf>,
    book: Option<Book>,
    held: BTreeMap<DeviceKey, u64>,
}

impl Ledger {
    pub fn new(path: PathBuf) -> Self {
        Self { path: Some(path), book: None, held: BTreeMap::new() }
    }

    /// Takes the bytes, unless the device would then hold more than its capacity.
    pub fn take(&mut self, device: DeviceKey, bytes: u64, capacity: u64) -> bool {
        self.update(device, |own, others| {
            own.checked_add(bytes).filter(|&own| own <= capacity.saturating_sub(others))
        })
    }

    pub fn give_back(&mut self, device: DeviceKey, bytes: u64) {
        self.update(device, |own, _| Some(own - bytes));
    }

    /// `change` gets what this process and all others hold, and may give this one's new figure.
    fn update(&mut self, device: DeviceKey, change: impl Fn(u64, u64) -> Option<u64>) -> bool {
        let own = self.held.get(&device).copied().unwrap_or(0);
        let shared = self.update_file(device, |others| change(own, others));
        let changed = shared.unwrap_or_else(|error| {
            self.book = None;
            if self.path.take().is_some() {
                complain(format_args!("other processes' memory is no longer counted: {error}"));
            }
            change(own, 0)
        });
        changed.inspect(|&own| _ = self.held.insert(device, own)).is_some()
    }

    fn update_file(
        &mut self,
        device: DeviceKey,
        change: impl FnOnce(u64) -> Option<u64>,
    ) -> io::Result<Option<u64>> {
        // A program may close descriptors that are not its own, and get their numbers again.
        mem::forget(self.book.take_if(|book| !book.is_open()).map(|book| book.file));
        let book = match &mut self.book {
            Some(book) => book,
            closed => {
                let file = open_private(self.path.as_ref().ok_or(io::ErrorKind::NotFound)?, true)?;
                let identity = FileState::of(&file)?.identity;
                closed.insert(Book { file, identity, rows: BTreeMap::new() })
            }
        };
        // After an error the file is closed, which ends the turn too.
        lock_byte(&book.file, TURN)?;
        for (&device, &bytes) in &self.held {
            if !book.rows.contains_key(&device) {
                book.write(device, bytes)?;
            }
        }
        let changed = change(book.held_by_others(device)?);
        changed.map(|bytes| book.write(device, bytes)).transpose()?;
        unlock_byte(&book.file, TURN)?;
        Ok(changed)
    }
}

/// The open file.
struct Book {
    file: File,
    identity: (u64, u64),
    /// The offsets of this process's rows.
    rows: BTreeMap<DeviceKey, u64>,
}

impl Book {
    fn is_open(&self) -> bool {
        FileState::if_still(&self.file, self.identity).is_some()
    }

    fn held_by_others(&mut self, device: DeviceKey) -> io::Result<u64> {
        let (mut contents, mut total) = (Vec::new(), 0_u64);
        self.file.rewind()?;
        self.file.read_to_end(&mut contents)?;
        let (rows, _) = contents.as_chunks().0.as_chunks();
        for (&[key, bytes], offset) in rows.iter().zip((0..).step_by(ROW as usize)) {
            if u64::from_ne_bytes(key) == device
                && self.rows.get(&device) != Some(&offset)
                && is_locked_by_another(&self.file, offset)?
            {
                total = total.saturating_add(u64::from_ne_bytes(bytes));
            }
        }
        Ok(total)
    }

    fn write(&mut self, device: DeviceKey, bytes: u64) -> io::Result<()> {
        let offset = match self.rows.get(&device) {
            Some(&offset) => offset,
            None => self.claim_row(device)?,
        };
        self.file.seek(SeekFrom::Start(offset))?;
        self.file.write_all([device, bytes].map(u64::to_ne_bytes).as_flattened())
    }

    /// Takes the first row that no live process has.
    fn claim_row(&mut self, device: DeviceKey) -> io::Result<u64> {
        let mut offset = 0;
        while self.rows.values().any(|&own| own == offset)
            || is_locked_by_another(&self.file, offset)?
        {
            offset += ROW;
        }
        lock_byte(&self.file, offset)?;
        self.rows.insert(device, offset);
        Ok(offset)
    }
}
