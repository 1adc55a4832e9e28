//! Finds the files that a source includes, while they still exist.
//!
//! Every directive is followed, whichever branch it is in, since another driver defines other
//! macros. For most sources that settles the matter. libclang is loaded only for what is left:
//! the name behind a computed directive, and whether a name that leads nowhere is ever asked for.

mod bundle;
mod preprocessor;

use std::io::{self, Read, Write};

use cltape_format::includes::Includes;
use serde_bytes::ByteBuf;

use crate::Error;
use crate::directive::{HeaderName, Operand};
use crate::options;
use bundle::{Bundle, Site};
use preprocessor::{Preprocessor, Run};

/// Reads a program's source from `input`, and writes its [`Includes`] to `output` as MessagePack
/// with named fields. Relative paths start at the working folder.
///
/// `named_headers` are the names that `clCompileProgram` supplies itself. Directives that ask for
/// them are not listed. Each `-include` becomes a directive of no length at the source's start.
///
/// This reads whatever the source names, so it is for the user's own programs and never for a
/// trace. It fails only where `output` does; any other trouble becomes a gap.
pub fn serve_includes(
    mut input: impl Read,
    mut output: impl Write,
    options: &str,
    named_headers: &[String],
) -> io::Result<()> {
    let mut source = Vec::new();
    let includes = match input.read_to_end(&mut source) {
        Ok(_) => discover(&source, options, named_headers),
        Err(error) => {
            let gaps = vec![format!("the source could not be searched for includes: {error}")];
            Includes { gaps, ..Includes::default() }
        }
    };
    output.write_all(&rmp_serde::to_vec_named(&includes).map_err(io::Error::other)?)?;
    output.flush()
}

fn discover(source: &[u8], options: &str, named_headers: &[String]) -> Includes<ByteBuf> {
    let options = options::split(options);
    let mut bundle = Bundle::new(source, &options, named_headers);
    let open = bundle.follow_literals();
    if let Some(first) = open.first().cloned() {
        let settled = Preprocessor::new(source, &options)
            .and_then(|preprocessor| settle(&mut bundle, &preprocessor, open));
        if let Err(error) = settled {
            bundle.add_gap(&first, &format!("this #include and others may be missing: {error}"));
        }
    }
    bundle.finish()
}

/// Deals with the `open` sites, and with those in the files that they lead to.
fn settle(
    bundle: &mut Bundle,
    preprocessor: &Preprocessor,
    mut open: Vec<Site>,
) -> Result<(), Error> {
    let run = preprocessor.run()?;
    let mut skipped = Vec::new();
    while !open.is_empty() {
        for site in open {
            let reached = settle_reached(bundle, preprocessor, &run, &site);
            if !reached && let Operand::Computed(tokens) = &site.lookup.operand {
                skipped.push((tokens.clone(), site));
            }
        }
        open = bundle.follow_literals();
        // Each round costs a parse, so it waits until it can answer as much as possible.
        if open.is_empty() && !skipped.is_empty() {
            let (operands, sites): (Vec<_>, Vec<_>) = skipped.drain(..).unzip();
            for (site, name) in sites.iter().zip(preprocessor.expand(&operands)?) {
                if let Some(name) = name {
                    bundle.follow(site, &HeaderName::quoted(&name));
                }
            }
            open = bundle.follow_literals();
        }
    }
    Ok(())
}

/// Settles `site` if the preprocessor reached it, and says whether it did.
fn settle_reached(
    bundle: &mut Bundle,
    preprocessor: &Preprocessor,
    run: &Run,
    site: &Site,
) -> bool {
    let (file, span) = (bundle.real_path(site), &site.lookup.span);
    let names = run.names(file, span);
    let Some(&first) = names.first() else {
        let failed = run.has_error(file, span);
        if failed {
            bundle.add_gap(site, "this #include does not expand to a file name");
        }
        return failed;
    };
    if let Some(other) = names.iter().find(|&&name| name != first) {
        let gap = format!("this #include asks for {other} as well as {first}, which replaces it");
        bundle.add_gap(site, &gap);
    }
    let computed = matches!(site.lookup.operand, Operand::Computed(_));
    let found = computed && bundle.follow(site, &HeaderName::quoted(first));
    if !found && !preprocessor.is_built_in(first) {
        bundle.add_gap(site, &format!("the included file {first} was not found"));
    }
    true
}
