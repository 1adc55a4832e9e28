//! Files with right checksums around wrong contents, made from `docs/contributing/trace-format.md` alone.

const PAGE: usize = 4096;
const UNIT: usize = 64;
const CHUNK_HEADER: usize = 56;

pub const RECORDS: u32 = 1;
const BLOCKS: u32 = 2;
pub const NOTES: u32 = 3;

#[derive(Debug, Clone)]
pub struct Chunk {
    pub kind: u32,
    pub process: u32,
    pub lane: u32,
    pub time: u64,
    pub payload: Vec<u8>,
}

/// A file of these chunks. The payloads of a packed one must be in their packed form.
pub fn trace(chunks: &[Chunk], is_packed: bool) -> Vec<u8> {
    let unit = if is_packed { UNIT } else { PAGE };
    let mut file = Vec::from(b"\x89CLTAPE\n\x01");
    file.resize(unit.max(2 * UNIT), 0);
    file[56] = is_packed.into();
    let mut sequences = std::collections::HashMap::new();
    for Chunk { kind, process, lane, time, payload } in chunks {
        let size = (CHUNK_HEADER + payload.len()).next_multiple_of(unit);
        let sequence: &mut u64 = sequences.entry((kind, process, lane)).or_default();
        let end = file.len() + size;
        file.extend(b"CHNK".iter().chain(&[0; 12]));
        file.extend([size as u32, *kind, *process, *lane].map(u32::to_le_bytes).as_flattened());
        file.extend([*sequence, *time, payload.len() as u64].map(u64::to_le_bytes).as_flattened());
        file.extend(payload);
        file.resize(end, 0);
        *sequence += 1;
    }
    mend(&mut file);
    file
}

/// Puts right every checksum and offset that it finds, so that a change gets past them.
pub fn mend(file: &mut [u8]) {
    if file.len() >= UNIT {
        let checksum = crc32c::crc32c(&file[16..64]);
        file[12..16].copy_from_slice(&checksum.to_le_bytes());
    }
    for at in (UNIT..file.len().saturating_sub(CHUNK_HEADER)).step_by(UNIT).rev() {
        let (header, rest) = file[at..].split_at_mut(CHUNK_HEADER);
        if !header.starts_with(b"CHNK") {
            continue;
        }
        header[8..16].copy_from_slice(&(at as u64).to_le_bytes());
        let checksum = crc32c::crc32c(&header[8..48]);
        header[4..8].copy_from_slice(&checksum.to_le_bytes());
        if let Some(payload) = rest.get(..word(header, 48) as usize)
            && word(header, 20) != BLOCKS
        {
            header[52..].copy_from_slice(&crc32c::crc32c(payload).to_le_bytes());
        }
    }
}

/// The chunks of records and notes in a whole trace that is not packed.
pub fn chunks_of(file: &[u8]) -> Vec<Chunk> {
    let starts = (PAGE..file.len()).step_by(PAGE).map(|at| &file[at..]);
    let chunks = starts.filter(|rest| rest.starts_with(b"CHNK")).map(|rest| Chunk {
        kind: word(rest, 20),
        process: word(rest, 24),
        lane: word(rest, 28),
        time: u64::from(word(rest, 40)) | u64::from(word(rest, 44)) << 32,
        payload: rest[CHUNK_HEADER..][..word(rest, 48) as usize].to_vec(),
    });
    chunks.filter(|chunk| chunk.kind != BLOCKS).collect()
}

/// It parts the lanes of [`lanes_to_bytes`].
const PARTING: &[u8] = b"\xc1LANE";

/// A form with no padding and no lengths, in which a fuzzer can insert and delete records. Each
/// lane begins with its process, which is 0 for notes.
pub fn lanes_to_bytes(chunks: &[Chunk]) -> Vec<u8> {
    let mut lanes = std::collections::BTreeMap::new();
    for chunk in chunks {
        let lane = lanes.entry(chunk.lane).or_insert_with(|| vec![chunk.process as u8]);
        lane.extend(&chunk.payload);
    }
    lanes.into_values().collect::<Vec<_>>().join(PARTING)
}

pub fn lanes_from_bytes(mut bytes: &[u8]) -> Vec<Chunk> {
    let mut chunks = Vec::new();
    while let [process, rest @ ..] = bytes {
        let end = rest.windows(PARTING.len()).position(|at| at == PARTING).unwrap_or(rest.len());
        chunks.push(Chunk {
            kind: if *process == 0 { NOTES } else { RECORDS },
            process: (*process).into(),
            lane: chunks.len() as u32 + 1,
            time: 0,
            payload: rest[..end].to_vec(),
        });
        bytes = rest.get(end + PARTING.len()..).unwrap_or_default();
    }
    chunks
}

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|index| bytes[at + index]))
}
