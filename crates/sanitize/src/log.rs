//! The faults that a device has logged. `cltape_record` in `checks/context.cl` is the other end.

/// How many records a log has room for. The first is no fault's.
pub const RECORDS: u64 = 2048;
pub const LOG_BYTES: u64 = RECORDS * RECORD_BYTES as u64;
const RECORD_BYTES: usize = 64;

/// Counting is slow where millions of work-items do it, so it stops here.
pub const MOST_COUNTED: u64 = 100_000;

macro_rules! faults {
    ($($fault:ident = $name:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Fault {
            $($fault,)*
        }

        /// Each with what the device's code calls it.
        pub const FAULTS: &[(Fault, &str)] = &[$((Fault::$fault, $name),)*];
    };
}

faults! {
    Outside = "OUTSIDE",
    OutsideMember = "OUTSIDE_MEMBER",
    OutsideImage = "OUTSIDE_IMAGE",
    Misaligned = "MISALIGNED",
    Race = "RACE",
    Unfenced = "UNFENCED",
    Divergence = "DIVERGENCE",
    UnequalCopy = "UNEQUAL_COPY",
    Unwritten = "UNWRITTEN",
    Nan = "NAN",
    Infinite = "INFINITE",
    Arithmetic = "ARITHMETIC",
    Endless = "ENDLESS",
    Unchecked = "UNCHECKED",
}

/// The first fault of its kind at a site.
#[derive(Debug, Clone)]
pub struct Record {
    pub fault: Fault,
    pub site: u32,
    pub count: u64,
    pub launch: u64,
    pub object: u32,
    pub work_item: [u64; 3],
    /// Their meaning depends on the fault.
    pub values: [u64; 3],
}

pub fn records(log: &[u8]) -> impl Iterator<Item = Record> {
    log.as_chunks::<RECORD_BYTES>().0.iter().skip(1).filter_map(|record| {
        let word = |at: usize| u32::from_ne_bytes(record.as_chunks().0[at]);
        let (key, kinds) = (word(0), FAULTS.len() as u32);
        (key != 0).then(|| Record {
            fault: FAULTS[(key % kinds) as usize].0,
            site: key / kinds,
            count: u64::from(word(1)).min(MOST_COUNTED),
            launch: word(2).into(),
            object: word(3),
            work_item: [4, 5, 6].map(|at| word(at).into()),
            values: [4, 5, 6].map(|at| u64::from_ne_bytes(record.as_chunks().0[at])),
        })
    })
}
