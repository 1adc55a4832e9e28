//! The folder through which the shim learns what to emulate.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cltape_format::device::{DeviceInfo, Emulated};
use cltape_format::device_limits::Limits;
use serde::{Deserialize, Serialize};

/// What the shim is to emulate.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Orders {
    pub mark: Emulated,
    pub limits: Limits,
    /// Those for a kernel with `reqd_work_group_size`.
    pub required_limits: Limits,
    /// The profile's device, for its features.
    pub card: DeviceInfo,
    /// What its driver takes without listing it.
    pub takes_unlisted: Vec<String>,
    /// The memory flags that waive its largest allocation.
    pub lifting_flags: u64,
    /// The real drivers that count a kernel's local memory twice: how the names of their platforms
    /// and their versions begin.
    pub doubling_drivers: Vec<[String; 2]>,
}

/// The files that the processes of one emulated run share.
#[derive(Debug, Clone, Copy)]
pub struct EmulationFolder<'a>(pub &'a Path);

impl EmulationFolder<'_> {
    const ORDERS: &'static str = "orders";
    const SHORTFALLS: &'static str = "shortfalls";

    pub fn write_orders(self, orders: &Orders) -> io::Result<()> {
        fs::write(
            self.0.join(Self::ORDERS),
            rmp_serde::to_vec_named(orders).map_err(io::Error::other)?,
        )
    }

    pub fn read_orders(self) -> io::Result<Orders> {
        rmp_serde::from_slice(&fs::read(self.0.join(Self::ORDERS))?).map_err(io::Error::other)
    }

    /// The file that says how much memory each process holds.
    pub fn ledger(self) -> PathBuf {
        self.0.join("ledger")
    }

    /// Leaves word of the limits or features that a real device could not grant.
    pub fn add_shortfall(self, text: &str) -> io::Result<()> {
        let path = self.0.join(Self::SHORTFALLS);
        let mut file = fs::OpenOptions::new().create(true).append(true).open(path)?;
        // One write, so that the line stays whole among other processes'.
        file.write_all(format!("{text}\n").as_bytes())
    }

    /// Each once, however many processes have met it.
    pub fn shortfalls(self) -> BTreeSet<String> {
        let text = fs::read_to_string(self.0.join(Self::SHORTFALLS)).unwrap_or_default();
        text.lines().map(str::to_owned).collect()
    }
}
