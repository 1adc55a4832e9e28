//! Prints the nanoseconds that it takes to name 4 MiB of data: the yardstick for recording data
//! that a trace already holds.

use std::hint::black_box;
use std::time::Instant;

use cltape_format::Data;

fn main() {
    const ROUNDS: u32 = 256;
    let bytes = vec![1; 4 << 20];
    let start = Instant::now();
    for _ in 0..ROUNDS {
        black_box(Data::of(black_box(&bytes)));
    }
    println!("{} ns each", (start.elapsed() / ROUNDS).as_nanos());
}
