//! Which mapping an unmap ends, and which one a pointer lies in.

mod common;

use cltape_format::api::{Arg, Function};
use cltape_format::layout::Layout;
use cltape_format::mappings::{Mapping, Mappings, maps_contents, maps_results, maps_writable};
use cltape_format::{ObjectId, Value};
use opencl_sys::{CL_MAP_READ, CL_MAP_WRITE, CL_MAP_WRITE_INVALIDATE_REGION};

use common::Call;

type Named = Mappings<&'static str>;

/// Each is a name, an object, an address, a size, and whether it is writable.
fn mappings(all: &[(&'static str, u64, u64, u64, bool)]) -> Named {
    let mut mappings = Named::default();
    for &(extra, mem, address, size, writable) in all {
        let layout = Layout::linear(address, size).unwrap();
        mappings.insert(Mapping { mem: Some(ObjectId(mem)), layout, writable, extra });
    }
    mappings
}

fn unmap(mappings: &mut Named, mem: u64, address: u64) -> Option<&'static str> {
    let named = [(Arg::memobj, Value::Object(ObjectId(mem))), (Arg::ptr, Value::Int(address))];
    let call = Call::new(Function::clEnqueueUnmapMemObject, named);
    let foretold = mappings.ended_by(call.args()).map(|mapping| mapping.extra);
    assert_eq!(mappings.end(call.args()).map(|mapping| mapping.extra), foretold);
    foretold
}

#[test]
fn the_flags_say_what_is_compared_and_what_is_stored() {
    for (flags, contents_results_writable) in [
        (CL_MAP_READ, [true, true, false]),
        (CL_MAP_WRITE, [true, false, true]),
        (CL_MAP_READ | CL_MAP_WRITE, [true, true, true]),
        (CL_MAP_WRITE_INVALIDATE_REGION, [false, false, true]),
        (0, [true, true, true]),
    ] {
        let call = Call::new(Function::clEnqueueMapBuffer, [(Arg::map_flags, Value::Int(flags))]);
        let found = [maps_contents, maps_results, maps_writable].map(|asks| asks(call.args()));
        assert_eq!(found, contents_results_writable, "{flags:#x}");
    }
}

#[test]
fn at_one_address_the_widest_writable_mapping_ends_last() {
    let mut live = mappings(&[
        ("wide", 1, 100, 50, true),
        ("read", 1, 100, 80, false),
        ("narrow", 1, 100, 10, true),
    ]);
    let order = [(); 4].map(|()| unmap(&mut live, 1, 100));
    assert_eq!(order, [Some("read"), Some("narrow"), Some("wide"), None]);
    assert!(!live.any_starts_in(&(0..1000)));
}

#[test]
fn an_unmap_needs_both_the_object_and_the_address() {
    let mut live = mappings(&[("parent", 1, 100, 50, false), ("sub-buffer", 2, 100, 10, true)]);
    assert_eq!(unmap(&mut live, 3, 100), None);
    assert_eq!(unmap(&mut live, 1, 101), None);
    assert_eq!(unmap(&mut live, 2, 100), Some("sub-buffer"));
}

#[test]
fn a_transfers_pointer_belongs_to_the_nearest_mapping_that_holds_all_of_it() {
    let mut live = mappings(&[("outer", 1, 100, 100, true), ("inner", 2, 120, 10, true)]);
    for (range, holder) in [
        (120..130, Some("inner")),
        (125..131, Some("outer")),
        (100..200, Some("outer")),
        (99..110, None),
        (190..201, None),
    ] {
        assert_eq!(live.containing(&range).map(|mapping| mapping.extra), holder, "{range:?}");
    }
    live.end_all(|mapping| mapping.mem == Some(ObjectId(2)));
    assert_eq!(live.containing(&(120..130)).unwrap().extra, "outer");
}
