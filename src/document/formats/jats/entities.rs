//! The character entities that the JATS DTD defines, such as `&alpha;` and `&bgr;`.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use html5ever::data::NAMED_ENTITIES;
use itertools::Itertools;
use regex::{Captures, regex};

use crate::document::formats::xml::PREDEFINED;

/// The names of the ISO sets and of JATS itself that HTML lacks. Bold Greek letters are plain here.
const NOT_IN_HTML: &str = "\
    Aacgr=Ά aacgr=ά Agr=Α agr=α Bgr=Β bgr=β Dgr=Δ dgr=δ Eacgr=Έ eacgr=έ EEacgr=Ή eeacgr=ή \
    EEgr=Η eegr=η Egr=Ε egr=ε Ggr=Γ ggr=γ Iacgr=Ί iacgr=ί idiagr=ΐ Idigr=Ϊ idigr=ϊ Igr=Ι igr=ι \
    Kgr=Κ kgr=κ KHgr=Χ khgr=χ Lgr=Λ lgr=λ Mgr=Μ mgr=μ Ngr=Ν ngr=ν Oacgr=Ό oacgr=ό Ogr=Ο ogr=ο \
    OHacgr=Ώ ohacgr=ώ OHgr=Ω ohgr=ω Pgr=Π pgr=π PHgr=Φ phgr=φ PSgr=Ψ psgr=ψ Rgr=Ρ rgr=ρ sfgr=ς \
    Sgr=Σ sgr=σ Tgr=Τ tgr=τ THgr=Θ thgr=θ Uacgr=Ύ uacgr=ύ udiagr=ΰ Udigr=Ϋ udigr=ϋ Ugr=Υ ugr=υ \
    Xgr=Ξ xgr=ξ Zgr=Ζ zgr=ζ ang90=∟ cupre=≼ darr2=⇊ dlarr=↙ drarr=↘ epsis=ϵ franc=₣ gcaron=ǧ \
    gsdot=⋗ Hmacr=H\u{304} jnodot=j larr2=⇇ ldot=⋖ lpargt=⦠ lrarr2=⇆ lrhar2=⇋ phis=ϕ rarr2=⇉ \
    rlarr2=⇄ rlhar2=⇌ samalg=∐ sbsol=﹨ thetas=θ uarr2=⇈ vprime=′ b.alpha=α b.beta=β b.chi=χ \
    b.delta=δ b.Delta=Δ b.epsi=ε b.epsis=ε b.epsiv=ε b.eta=η b.gamma=γ b.Gamma=Γ b.Gammad=Ϝ \
    b.gammad=ϝ b.iota=ι b.kappa=κ b.kappav=κ b.lambda=λ b.Lambda=Λ b.mu=μ b.nu=ν b.omega=ω \
    b.Omega=Ω b.phi=φ b.Phi=Φ b.phis=φ b.phiv=φ b.pi=π b.Pi=Π b.piv=π b.psi=ψ b.Psi=Ψ b.rho=ρ \
    b.rhov=ρ b.sigma=σ b.Sigma=Σ b.sigmav=ς b.tau=τ b.Theta=Θ b.thetas=θ b.thetav=θ b.upsi=υ \
    b.Upsi=Υ b.xi=ξ b.Xi=Ξ b.zeta=ζ";

/// Replaces these entities by numeric references, except any that the file declares itself.
pub(super) fn number_named_characters(text: &str) -> Cow<'_, str> {
    let name_or_cdata = regex!(r"(?s)&([[:alnum:].]+);|<!\[CDATA\[.*?(?:\]\]>|\z)");
    let declarations = text.split("<!ENTITY").skip(1);
    let declared: HashSet<_> =
        declarations.filter_map(|rest| rest.split_whitespace().next()).collect();
    name_or_cdata.replace_all(text, |found: &Captures| {
        let name = found.get(1).map(|name| name.as_str());
        let name = name.filter(|name| !PREDEFINED.contains(name) && !declared.contains(name));
        match name.and_then(code_points) {
            Some(numbers) => numbers.iter().map(|number| format!("&#{number};")).join(""),
            None => found[0].to_owned(),
        }
    })
}

fn code_points(name: &str) -> Option<Vec<u32>> {
    static OTHERS: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
        NOT_IN_HTML.split(' ').filter_map(|entry| entry.split_once('=')).collect()
    });
    match NAMED_ENTITIES.get(&*format!("{name};")) {
        Some(&(only, 0)) => Some(vec![only]),
        Some(&(first, second)) => Some(vec![first, second]),
        None => Some(OTHERS.get(name)?.chars().map(u32::from).collect()),
    }
}
