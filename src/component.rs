//! Components: the named, configurable parts that recipes choose from.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use anyhow::ensure;
use indexmap::IndexMap;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Result;
use crate::support::error::{Blame, bad_input};
use crate::support::wording::suggest;

/// Marks, in a schema, a table whose `type` picks a component of the named role.
pub(crate) const ROLE_KEYWORD: &str = "x-role";

/// A kind of component, implemented for the role's trait object.
pub trait Role {
    /// The role's name in messages, such as `signal`.
    const NAME: &'static str;
}

/// Marks `T` as a component of this role. It is implemented for every type that implements the role's trait.
pub trait PlayedBy<T>: Role {
    /// Erases the component's type.
    fn boxed(component: T) -> Box<Self>;
}

/// Implements [`Role`] and [`PlayedBy`] for a trait.
macro_rules! role {
    ($role:ident, $name:literal) => {
        impl $crate::component::Role for dyn $role {
            const NAME: &'static str = $name;
        }

        impl<T: $role + 'static> $crate::component::PlayedBy<T> for dyn $role {
            fn boxed(component: T) -> Box<Self> {
                Box::new(component)
            }
        }
    };
}
pub(crate) use role;

/// What recipes need to know of a component, whatever its role.
#[derive(Clone)]
pub(crate) struct Description {
    pub schema: Value,
    /// The crate that defines the component.
    pub provider: &'static str,
    /// The version that a plugin declared for the component.
    version: Option<String>,
    /// Fills in the defaults of a settings table.
    pub complete: fn(Value) -> serde_json::Result<Value>,
}

/// A component and the plugin that provides it.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Provided {
    pub role: String,
    pub name: String,
    plugin: String,
}

impl fmt::Display for Provided {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} `{}` of the plugin `{}`", self.role, self.name, self.plugin)
    }
}

type Constructor<R> = fn(Value) -> serde_json::Result<Box<R>>;

/// The components of one role, by the name that recipes give as `type`.
pub struct Catalog<R: ?Sized> {
    descriptions: IndexMap<String, Description>,
    constructors: IndexMap<String, Constructor<R>>,
}

impl<R: ?Sized> Clone for Catalog<R> {
    fn clone(&self) -> Self {
        Self { descriptions: self.descriptions.clone(), constructors: self.constructors.clone() }
    }
}

impl<R: ?Sized> Default for Catalog<R> {
    fn default() -> Self {
        Self { descriptions: IndexMap::new(), constructors: IndexMap::new() }
    }
}

impl<R: ?Sized + Role> Catalog<R> {
    /// Registers `T`, whose fields are its recipe keys and whose doc comments are their help.
    /// A name that is taken is an error.
    pub fn add<T>(&mut self, name: &str) -> Result<()>
    where
        T: Serialize + DeserializeOwned + JsonSchema,
        R: PlayedBy<T>,
    {
        ensure!(!self.descriptions.contains_key(name), "{} `{name}` is registered twice", R::NAME);
        let description = Description {
            schema: schema_of::<T>(),
            provider: std::any::type_name::<T>().split("::").next().unwrap_or_default(),
            version: None,
            complete: |settings| serde_json::to_value(serde_json::from_value::<T>(settings)?),
        };
        self.descriptions.insert(name.to_owned(), description);
        self.constructors
            .insert(name.to_owned(), |settings| serde_json::from_value(settings).map(R::boxed));
        Ok(())
    }

    /// As [`Self::add`], with a version that is part of the identity of every run and cached stage
    /// that uses the component. Change it whenever the code changes what the component gives, or
    /// pass `env!("CARGO_PKG_VERSION")`.
    pub fn add_versioned<T>(&mut self, name: &str, version: &str) -> Result<()>
    where
        T: Serialize + DeserializeOwned + JsonSchema,
        R: PlayedBy<T>,
    {
        self.add::<T>(name)?;
        self.descriptions[name].version = Some(version.to_owned());
        Ok(())
    }

    pub(crate) fn version(&self, name: &str) -> Option<&str> {
        self.descriptions.get(name)?.version.as_deref()
    }

    pub(crate) fn describe(&self) -> (&'static str, &IndexMap<String, Description>) {
        (R::NAME, &self.descriptions)
    }

    /// `None` for a built-in component.
    pub(crate) fn plugin(&self, name: &str) -> Option<Provided> {
        let plugin = Some(self.descriptions.get(name)?.provider)
            .filter(|&provider| provider != env!("CARGO_CRATE_NAME"))?;
        Some(Provided {
            role: R::NAME.to_owned(),
            name: name.to_owned(),
            plugin: plugin.to_owned(),
        })
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.constructors.keys().map(String::as_str)
    }

    pub(crate) fn build<S>(&self, choice: &Choice<S>) -> Result<Box<R>> {
        self.construct(&choice.name, choice.own.clone())
    }

    pub(crate) fn build_default(&self, name: &str) -> Result<Box<R>> {
        self.construct(name, Map::new())
    }

    fn construct(&self, name: &str, settings: Map<String, Value>) -> Result<Box<R>> {
        let unknown =
            || bad_input!("unknown {} `{name}`; {}", R::NAME, suggest(name, self.names()));
        let constructor = self.constructors.get(name).ok_or_else(unknown)?;
        constructor(settings.into()).blame(format_args!("{} `{name}`", R::NAME))
    }
}

/// The settings that all components of a role share, such as a head's `weight`.
pub(crate) trait Shared: JsonSchema {
    const ROLE: &'static str;
}

/// A recipe's pick of a component.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Choice<S> {
    #[serde(rename = "type")]
    pub name: String,
    #[serde(flatten)]
    pub shared: S,
    /// The component's own settings: the keys that `shared` leaves.
    #[serde(flatten)]
    pub own: Map<String, Value>,
}

impl<S: Shared> JsonSchema for Choice<S> {
    fn schema_name() -> Cow<'static, str> {
        S::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = S::json_schema(generator);
        schema.insert(ROLE_KEYWORD.to_owned(), S::ROLE.into());
        schema
    }
}

/// Some keys of a `T`, to replace those of a wider table.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct Override<T> {
    #[schemars(with = "T")]
    keys: Map<String, Value>,
    #[serde(skip)]
    settings: PhantomData<T>,
}

impl<T> Override<T> {
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn contains(&self, key: &str) -> bool {
        self.keys.contains_key(key)
    }
}

impl<T: Serialize + DeserializeOwned> Override<T> {
    pub fn apply(&self, wider: &T) -> Result<T> {
        let mut merged = serde_json::to_value(wider)?;
        for (key, value) in &self.keys {
            match (&mut merged[key], value) {
                (Value::Object(table), Value::Object(entries)) => table.extend(entries.clone()),
                (old, new) => *old = new.clone(),
            }
        }
        Ok(serde_json::from_value(merged)?)
    }
}

/// The schema of `T` without references, so that it can be walked beside a recipe.
pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}

/// Keeps a setting out of stored recipes and manifests while it has no effect, so that runs from
/// before it existed are still the same runs.
pub(crate) fn is_default<T: Default + PartialEq>(setting: &T) -> bool {
    *setting == T::default()
}
