//! The pages that are made from the rules' own texts and from the driver models.

use std::fmt::Write;

use cltape_analyzer::RULES;
use cltape_model::driver::{Basis, Commit, Driver, PrivateMemory};
use cltape_model::text::{Grouped, Size};

use crate::support::{Bench, assert_generated};

#[test]
fn explain_and_the_manual_share_one_text() {
    let bench = Bench::on(&[]);
    let listing = bench.run("cltape explain").expect(0).stdout;
    let (mut index, mut sections) =
        (String::from("| Rule | Fires when |\n|---|---|\n"), String::new());
    for rule in RULES {
        let name = rule.name;
        assert!(listing.contains(&format!("{name}\n    {}\n", rule.summary())));
        writeln!(index, "| [`{name}`](#{name}) | {} |", rule.summary()).unwrap();
        write!(sections, "\n#{}", bench.run(&format!("cltape explain {name}")).expect(0).stdout)
            .unwrap();
    }
    assert_generated("rules.md", &(index + &sections));
    bench.run("cltape explain leek").expect(2).remarks("private-array");
}

#[test]
fn each_fact_of_a_driver_stands_in_the_manual_with_its_basis() {
    let mut page = String::from("| Driver | Fact | How it is known |\n|---|---|---|\n");
    for driver in Driver::all() {
        let known = facts(driver).into_iter().filter(|(_, basis)| **basis != Basis::Unknown);
        for (at, (fact, basis)) in known.enumerate() {
            let name = if at == 0 { &driver.name[..] } else { "" };
            writeln!(page, "| {name} | {fact} | {basis} |").unwrap();
        }
    }
    assert_generated("drivers.md", &page);
}

fn facts(driver: &Driver) -> Vec<(String, &Basis)> {
    let commit = match driver.commit() {
        Commit::AtFirstUse => "An allocation takes memory from its first use.",
        Commit::AtCreation => {
            "In a context of one device, an allocation takes memory from its creation."
        }
    };
    let private = match *driver.private_memory {
        PrivateMemory::Unknown => String::new(),
        PrivateMemory::GroupStack { bytes } => {
            format!("A work-group's private memory shares a stack of {}.", Size(bytes))
        }
        PrivateMemory::Reserved { included, limit } => format!(
            "A launch reserves private memory beyond {} for every resident thread, up to {} each.",
            Size(included),
            Size(limit)
        ),
        PrivateMemory::Scratch(ref limits) => {
            let limits = limits.iter().map(|it| {
                let (wave32, wave64) = (Grouped(it.wave32), Grouped(it.wave64));
                format!("{wave32} and {wave64} up to gfx{}", it.last_generation)
            });
            let limits = Vec::from_iter(limits).join("; ");
            format!("A work-item's bytes of scratch, at wave32 and at wave64: {limits}.")
        }
    };
    let threads: Vec<_> =
        driver.resident_threads.iter().map(|(of, n)| format!("{of}: {n}")).collect();
    let believed = if *driver.reports_private_memory { "can" } else { "cannot" };
    let mut facts = vec![
        (commit.into(), driver.commit_basis()),
        (
            "A buffer keeps its room on each device that has used it.".into(),
            &driver.keeps_stale_copies.basis,
        ),
        (
            "An allocation above the stated maximum works while memory is free.".into(),
            &driver.waives_max_allocation.basis,
        ),
        (
            format!("A context takes {} for each compute unit.", Size(*driver.context_reserve)),
            &driver.context_reserve.basis,
        ),
        (private, &driver.private_memory.basis),
        (
            format!("Resident threads of a unit, by compute capability: {}.", threads.join(", ")),
            &driver.resident_threads.basis,
        ),
        (
            format!("`CL_KERNEL_PRIVATE_MEM_SIZE` {believed} be believed."),
            &driver.reports_private_memory.basis,
        ),
        (
            format!(
                "`CL_KERNEL_LOCAL_MEM_SIZE` is twice the true size in version {}.",
                driver.doubles_local_memory.join(" and ")
            ),
            &driver.doubles_local_memory.basis,
        ),
        (
            format!(
                "The stated group size is a default, which `reqd_work_group_size` raises as far as {}.",
                Grouped(driver.required_group_size.unwrap_or(0))
            ),
            &driver.required_group_size.basis,
        ),
        (
            "A build fails if any of its kernels has too much local or private memory.".into(),
            &driver.refuses_at_build.basis,
        ),
        (
            format!("It takes {} without listing that.", driver.takes_unlisted.join(" and ")),
            &driver.takes_unlisted.basis,
        ),
    ];
    facts.extend(
        driver.when_full.iter().map(|it| (format!("When full, it {}.", it.does), &it.basis)),
    );
    facts.extend(
        driver.address_limits.iter().map(|it| {
            (format!("{:?} above {}: it {}.", it.of, Size(it.most), it.beyond), &it.basis)
        }),
    );
    facts.extend(driver.watchdogs.iter().map(|it| {
        let backlog = if it.counts_backlog { ", with those queued before it," } else { "" };
        (format!("A launch{backlog} has {} s under {}.", it.seconds, it.name), &it.basis)
    }));
    facts.extend(
        driver.variables.iter().map(|it| (format!("`{}` {}.", it.name, it.effect), &it.basis)),
    );
    facts
}
