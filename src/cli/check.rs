use std::path::PathBuf;

use itertools::Itertools;

use super::{print, print_json, print_json_line};
use crate::{BadInput, Overrides, Recipe, Registry, Result};

#[derive(clap::Args)]
pub(super) struct CheckArgs {
    /// Recipe files, or names of shipped recipes
    #[arg(required = true, value_name = "RECIPE")]
    recipes: Vec<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
    /// Print JSON instead of TOML, with one line per recipe if there are several
    #[arg(long)]
    json: bool,
}

impl CheckArgs {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        let mut errors = Vec::new();
        for file in &self.recipes {
            match (Recipe::load(file, &self.overrides, registry), self.json, self.recipes.len()) {
                (Err(error), ..) => errors.push(format!("{error:#}")),
                (Ok(recipe), true, 1) => print_json(&recipe.to_json()?)?,
                (Ok(recipe), true, _) => print_json_line(&recipe.to_json()?)?,
                (Ok(recipe), false, _) => {
                    print(&format!("# {}\n{}", file.display(), recipe.to_toml()?))?
                }
            }
        }
        if errors.is_empty() {
            Ok(())
        } else {
            Err(BadInput(errors.iter().unique().join("\n\nerror: ")).into())
        }
    }
}
