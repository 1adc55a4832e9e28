//! The most that a reader takes from a stranger's file. Each is well above real use.

/// The elements of all lists in one record. A byte of the file can become 32 in memory.
pub const ELEMENTS: usize = 1 << 21;
/// The records within one call, which are those of the callbacks that it runs.
pub const NESTED_RECORDS: usize = 1 << 18;
/// What the kernels of one process print. More is neither recorded nor compared.
pub const PRINTED: usize = 16 << 20;
/// The references to objects that all processes hold at one time.
pub(crate) const REFERENCES: u64 = 1 << 22;
/// A source, a header or a binary, each of which is read whole.
pub(crate) const CODE: u64 = 256 << 20;
/// How many times larger the records of a packed chunk are than their packed form.
pub(crate) const EXPANSION: u64 = 64;
/// The unpacked chunks that are open at one time, which is one for each lane.
pub(crate) const UNPACKED: u64 = 1 << 30;

/// A limit that a trace has passed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum ExceededLimit {
    #[error("{NESTED_RECORDS} records within one call")]
    NestedRecords,
    #[error("{REFERENCES} live objects")]
    References,
    #[error("{} MiB for a source or a binary", CODE >> 20)]
    Code,
    #[error("{EXPANSION} times its size when unpacked")]
    Expansion,
    #[error("{} MiB of records unpacked at one time", UNPACKED >> 20)]
    Unpacked,
}
