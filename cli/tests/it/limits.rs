//! Small files that claim much. Each is refused, or read in part, under a cap on memory and time.

use std::fs;

use cltape_format::api::Function;
use cltape_format::limits;
use cltape_fuzz::forge::{self, Chunk};

use crate::support::{Bench, Ran};

const ENTER: u8 = 1;
const EXIT: u8 = 2;
const NIL: u8 = 0xc0;
const READERS: [&str; 4] = ["info t", "dump t --errors", "analyze t", "redact t -o r"];

fn frame(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag, 1, 0xce][..], &(body.len() as u32).to_be_bytes(), body].concat()
}

fn entry(function: Function, first_values: &[&[u8]]) -> Vec<u8> {
    let rest = vec![NIL; function.spec().params.len() - first_values.len()];
    frame(ENTER, &[&[0xcc, function.0 as u8][..], &first_values.concat(), &rest].concat())
}

fn finish() -> Vec<u8> {
    [entry(Function::clFinish, &[]), frame(EXIT, &[0])].concat()
}

fn list(len: usize, element: &[u8]) -> Vec<u8> {
    [&[0xdd][..], &(len as u32).to_be_bytes(), &element.repeat(len)].concat()
}

fn lane(lane: u32, payload: Vec<u8>) -> Chunk {
    Chunk { kind: forge::RECORDS, process: 1, lane, time: 0, payload }
}

/// Each reader on the file, with 1 GiB of address space and a minute of processor time.
fn read(chunks: &[Chunk], is_packed: bool) -> [Ran; 4] {
    let bench = Bench::on(&[]);
    fs::write(bench.path("t"), forge::trace(chunks, is_packed)).unwrap();
    READERS.map(|reader| bench.run(&format!("prlimit --as=1073741824 --cpu=60 cltape {reader}")))
}

/// A second lane is sound, and must still be read.
#[track_caller]
fn is_read_in_part(payload: Vec<u8>, flaw: &str) {
    let statuses = READERS.map(|reader| if reader.starts_with("analyze") { 2 } else { 0 });
    for (ran, status) in read(&[lane(1, finish()), lane(2, payload)], false).iter().zip(statuses) {
        assert!(
            ran.status == status && (ran.stdout.contains(flaw) || ran.stderr.contains(flaw)),
            "{ran}"
        );
    }
}

#[test]
fn a_length_that_is_only_claimed() {
    for value in
        [&b"\xdd\xff\xff\xff\xff"[..], b"\xc6\xff\xff\xff\xff", b"\xc9\xff\xff\xff\xff\x02"]
    {
        is_read_in_part(entry(Function::clFinish, &[value]), "damaged");
    }
    is_read_in_part(frame(19, b"\x81\xa7devices\xdd\xff\xff\xff\xff"), "damaged");
}

#[test]
fn lists_that_nest_or_run_on() {
    is_read_in_part(entry(Function::clFinish, &[&[0x91; 100_000]]), "damaged");
    is_read_in_part(frame(19, &[&b"\x81\xa1x"[..], &[0x91; 100_000]].concat()), "damaged");
    is_read_in_part(entry(Function::clFinish, &[&list(limits::ELEMENTS + 1, &[NIL])]), "damaged");
}

#[test]
fn a_call_that_holds_countless_others() {
    let nested = finish().repeat(limits::NESTED_RECORDS);
    is_read_in_part([entry(Function::clFinish, &[]), nested].concat(), "records within one call");
}

#[test]
fn countless_objects() {
    // Each exit lists the same object a million times, as the third parameter's output.
    let outputs = [&[0, NIL, 0x81, 2][..], &list(1 << 20, &[0xd4, 1, 9])].concat();
    let call = [entry(Function::clCreateKernelsInProgram, &[]), frame(EXIT, &outputs)].concat();
    is_read_in_part(call.repeat(5), "live objects");
}

#[test]
fn packed_records_that_expand_too_much() {
    let packed = |len: u32, stream: &[u8]| [&len.to_le_bytes(), stream].concat();
    let zeros = miniz_oxide::deflate::compress_to_vec(&vec![0; 64 << 20], 1);
    read(&[lane(1, packed(64 << 20, &zeros))], true)
        .into_iter()
        .for_each(|ran| ran.refuses("times its size"));

    let lanes: Vec<_> =
        (1..=300).map(|number| lane(number, packed(4 << 20, &[0; 1 << 16]))).collect();
    read(&lanes, true).into_iter().for_each(|ran| ran.refuses("unpacked at one time"));

    // It claims little, and holds more.
    for ran in read(&[lane(1, packed(1000, &zeros))], true) {
        assert!(ran.stderr.contains("damaged") || ran.stderr.contains("no OpenCL call"), "{ran}");
    }
}
