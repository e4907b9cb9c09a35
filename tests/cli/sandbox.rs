//! An empty folder to run the binary in, with its own caches and no way to the hub.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub const ROWS_OF_TABLE_2: [&str; 10] = [
    "vanilla",
    "tok-sep",
    "tok-depth",
    "tok-type",
    "emb-depth",
    "emb-type",
    "emb-depth-tok-type",
    "emb-type-tok-type",
    "emb-type-tok-depth",
    "emb-depth-tok-depth",
];

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Flags that put a recipe on a tiny checkpoint and the bundled sample.
pub fn tiny(recipe: &str) -> String {
    let checkpoint = if recipe.starts_with("longt5") { "longt5-tglobal" } else { "led" };
    format!("{recipe} --profile quick --set encoder.checkpoint=checkpoints/{checkpoint}")
}

pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

pub struct Sandbox {
    folder: TempDir,
    pub variables: Vec<(String, String)>,
}

impl Sandbox {
    /// The tiny checkpoints are under `checkpoints/`, and the bundled sample under `sample/`.
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        for (name, target) in
            [("checkpoints", "tests/fixtures/checkpoints"), ("sample", "recipes/sample")]
        {
            std::os::unix::fs::symlink(project(target), folder.path().join(name)).unwrap();
        }
        let variables = [
            ("DOCSTRUCT_CACHE", "cache"),
            ("HF_HOME", "hub"),
            ("HF_HUB_OFFLINE", "1"),
            ("OMP_NUM_THREADS", "1"),
        ];
        // Only a CPU repeats a run bit for bit, as many tests expect.
        let no_gpu = std::env::var_os("DOCSTRUCT_TEST_DEVICE")
            .is_none()
            .then_some(("CUDA_VISIBLE_DEVICES", ""));
        let variables = variables.into_iter().chain(no_gpu);
        Self {
            folder,
            variables: variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Takes away the second half of a file, and returns all that it held.
    pub fn cut_off(&self, name: &str) -> Vec<u8> {
        let whole = fs::read(self.path(name)).unwrap();
        self.write(name, &whole[..whole.len() / 2]);
        whole
    }

    /// Changes one bit in the middle of a file, and returns all that it held.
    pub fn flip_bit(&self, name: &str) -> Vec<u8> {
        let whole = fs::read(self.path(name)).unwrap();
        let mut changed = whole.clone();
        changed[whole.len() / 2] ^= 1;
        self.write(name, changed);
        whole
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn json_lines(&self, name: &str) -> Vec<Value> {
        self.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// `arguments` are split at spaces; a `␣` stands for a space within one. The environment is
    /// otherwise empty, so every test also shows that the binary finds libtorch by itself.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_docstruct"));
        command.args(arguments.split_whitespace().map(|argument| argument.replace('␣', " ")));
        command.current_dir(self.folder.path()).env_clear().envs(self.variables.clone());
        command
    }

    pub fn call(&self, arguments: &str) -> Output {
        self.output(self.command(arguments))
    }

    pub fn output(&self, mut command: Command) -> Output {
        let output = command.output().unwrap();
        let folder = self.folder.path().canonicalize().unwrap();
        let text = |bytes| {
            String::from_utf8(bytes).unwrap().replace(folder.to_str().unwrap(), "<sandbox>")
        };
        Output {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn succeeds(&self, arguments: &str) -> Output {
        let output = self.call(arguments);
        assert_eq!(output.code, Some(0), "{}", output.stderr);
        output
    }

    /// What the command says when it exits with `code`.
    #[track_caller]
    pub fn fails(&self, code: i32, arguments: &str) -> String {
        let output = self.call(arguments);
        assert_eq!((output.code, output.stdout.as_str()), (Some(code), ""), "{}", output.stderr);
        output.stderr
    }
}

#[track_caller]
pub fn assert_says(text: &str, phrase: &str) {
    assert!(text.contains(phrase), "expected `{phrase}` in:\n{text}");
}

/// An ITG file whose nodes are `(type, text, parent)`, in reading order.
pub fn itg(nodes: &[(&str, &str, usize)]) -> Value {
    let edge = |source: usize, target: usize, kind| serde_json::json!({"src_ix": format!("d_{source}"), "tgt_ix": format!("d_{target}"), "etype": kind});
    let edges = (1..nodes.len())
        .flat_map(|index| [edge(nodes[index].2, index, "parent"), edge(index - 1, index, "next")]);
    let listed = nodes.iter().enumerate().map(|(index, (kind, text, _))| serde_json::json!({"ix": format!("d_{index}"), "content": text, "ntype": kind, "meta": null}));
    serde_json::json!({"nodes": listed.collect::<Vec<_>>(), "span_nodes": [], "edges": edges.collect::<Vec<_>>(), "prefix": "d"})
}

/// All four of the paper's types, an empty paragraph, and a type that models do not read.
pub fn small_document() -> Value {
    itg(&[
        ("article-title", "The model", 0),
        ("abstract", "Abstract", 0),
        ("p", " We train it. ", 1),
        ("title", "Data", 0),
        ("title", "Test", 3),
        ("p", "", 4),
        ("list", "a list", 4),
        ("p", "The end.", 4),
    ])
}

/// Spoils a file, and returns all that it held.
pub type Damage = fn(&Sandbox, &str) -> Vec<u8>;

/// Each with the words that an error about a file of tensors has for it.
pub const DAMAGES: [(Damage, &str); 2] =
    [(Sandbox::cut_off, "is damaged"), (Sandbox::flip_bit, "has changed since it was written")];
