//! Programs, built from the files of the folder alone.

use cltape_format::Value;
use cltape_format::api::Arg;
use cltape_plan::{BuildOptions, Invocation, Operand};
use cltape_source::options;

use super::Translator;
use super::arguments::Given;
use crate::Result;
use crate::code::{Code, code, string};
use crate::runtime::Runtime;
use crate::variables::Variable;

impl Translator<'_, '_, '_> {
    /// The arguments by which a new program gets its source, its IL or its binaries.
    pub fn program_files(&mut self, it: &Invocation, program: Variable) -> Result<Given> {
        let stem = self.shared.program.families.get(program.family).stem.clone();
        let (args, stem) = (it.args(), stem.as_deref().unwrap_or("program"));
        if let Some(Operand::Source(source)) = it.operand(Arg::strings) {
            let text =
                &source[..source.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
            let path = self.shared.files.source(stem, text)?;
            // The file may be edited, so no length is written down.
            let length = code!("(size_t[]){size_of_file(\"$\")}", path);
            let lengths = if text.contains(&0) { length } else { code!("NULL") };
            let strings = code!("(const char *[]){load(\"$\")}", path);
            return Ok(vec![(Arg::strings, strings), (Arg::lengths, lengths)]);
        }
        let Value::List(binaries) = args.get(Arg::binaries) else {
            return Ok(vec![(Arg::il, self.opaque_file(stem, "spv", args.get(Arg::il))?)]);
        };
        let files = binaries.iter().map(|binary| self.opaque_file(stem, "bin", binary));
        let files = Code::array("const unsigned char *", files.collect::<Result<Vec<_>>>()?);
        Ok(vec![(Arg::binaries, files), (Arg::binary_status, code!("NULL"))])
    }

    /// A pointer to a binary or to IL, from which nothing can be cut.
    fn opaque_file(&mut self, stem: &str, extension: &str, value: &Value) -> Result<Code> {
        let Some(data) = value.data() else { return Ok(code!("NULL")) };
        let bytes = self.shared.trace.read_code(data)?;
        let path = self.shared.files.code(stem, extension, &bytes)?;
        if self.shared.files.privacy.finds_home(&String::from_utf8_lossy(&bytes)) {
            self.note(format!("{path} holds the path of a home folder, which cannot be left out"));
        }
        Ok(code!("load(\"$\")", path))
    }

    pub fn options(&mut self, given: &BuildOptions) -> Result<Code> {
        let folder = given.headers.as_ref().map(|headers| self.shared.files.includes(headers));
        let include = folder.transpose()?.map(|folder| format!("-I {folder}"));
        let all = options::split(&given.text).into_iter().map(|option| option.text);
        let all: Vec<_> = all.chain(include.as_deref()).collect();
        let portable: Vec<_> =
            all.iter().copied().filter(|it| !options::is_unportable(it)).collect();
        let spell = |options: &[&str]| match options {
            [] => "NULL".to_owned(),
            _ => string(options.join(" ").as_bytes()),
        };
        let options = match portable == all {
            true => code!("$", spell(&all)),
            false => code!("on_recorded_platform ? $ : $", spell(&all), spell(&portable)),
        };
        if include.is_none() {
            return Ok(options);
        }
        self.need(Runtime::Edits);
        Ok(code!("past_caches($)", options))
    }
}
