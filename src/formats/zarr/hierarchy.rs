//! From a store's documents to a schema, and back.

use std::collections::HashMap;
use std::path::Path;

use super::array::{self, Array, Axes};
use super::json::{Object, damaged, unsupported};
use super::nodes::{self, DOCUMENT, MAX_DEPTH, Nodes, UNFINISHED_ATTRIBUTE, UNLIMITED_ATTRIBUTE, document_path};
use super::values;
use crate::schema::{Attributes, Dimension, Group, Schema, Unreadable, split_name};
use crate::{Error, ErrorKind, Result};

/// The documents of a new store whose shards suit this many ranks.
pub(super) fn describe(schema: &Schema, ranks: usize) -> Result<Nodes> {
    let mut attributes = values::attributes_to_json(&schema.attributes)?;
    if let Some(name) = [UNLIMITED_ATTRIBUTE, UNFINISHED_ATTRIBUTE].iter().find(|name| attributes.contains_key(**name))
    {
        return Err(Error::invalid(format!("in Zarr, fcoll sets the attribute {name:?} itself")));
    }
    if let Some(dimension) = schema.unlimited_dimension() {
        let name = split_name(&dimension.name).1;
        if schema.dimensions.iter().any(|other| other.length.is_some() && split_name(&other.name).1 == name) {
            return Err(unsupported(format!(
                "in Zarr, no other dimension can be called {name:?}, as the unlimited is"
            )));
        }
        attributes.insert(UNLIMITED_ATTRIBUTE.into(), name.into());
    }
    let mut nodes = Nodes([(String::new(), nodes::group(attributes))].into());
    for group in &schema.groups {
        let document = check_name(&group.name).and_then(|()| values::attributes_to_json(&group.attributes));
        let attributes = document.map_err(|error| error.context(format_args!("group {:?}", group.name)))?;
        nodes.0.insert(group.name.clone(), nodes::group(attributes));
    }
    for variable in &schema.variables {
        let document = check_name(&variable.name).and_then(|()| array::describe(variable, ranks));
        let document = document.map_err(|error| error.context(format_args!("variable {:?}", variable.name)))?;
        nodes.0.insert(variable.name.clone(), document);
    }
    nodes.consolidate();
    Ok(nodes)
}

fn check_name(name: &str) -> Result<()> {
    let own_name = split_name(name).1;
    if own_name.starts_with("__") || own_name.starts_with(DOCUMENT) {
        return Err(Error::invalid(format!("Zarr reserves names that begin with \"__\" or {DOCUMENT:?}")));
    }
    if name.split('/').count() > MAX_DEPTH {
        return Err(Error::invalid(format!("groups can be nested only {MAX_DEPTH} deep")));
    }
    Ok(())
}

/// What a store holds.
pub(super) struct Hierarchy {
    pub schema: Schema,
    pub steps: u64,
    /// For each of the schema's variables, its node and how it is stored.
    pub arrays: Vec<(String, Array)>,
    /// Why steps cannot be appended or cut, if they cannot.
    pub obstacle: Option<Error>,
    /// Says how the arrays differ in their steps, if no crash of fcoll's explains that. `steps` is the fewest.
    pub uneven_steps: Option<Error>,
}

impl Hierarchy {
    /// `wanted_unlimited` is the caller's choice, for a store that names no unlimited dimension.
    pub fn new(root: &Path, nodes: &Nodes, wanted_unlimited: Option<&str>) -> Result<Self> {
        let named_unlimited = nodes::attribute(nodes.root(), UNLIMITED_ATTRIBUTE).and_then(|name| name.as_str());
        let unlimited = named_unlimited.or(wanted_unlimited);
        let mut hierarchy =
            Self { schema: Schema::new(), steps: 0, arrays: Vec::new(), obstacle: None, uneven_steps: None };
        let mut dimensions = Dimensions::new(unlimited);
        let mut lengths = Vec::new();

        // The shallowest array that uses a dimension's name gets to keep it.
        let mut by_depth: Vec<(&String, &Object)> = nodes.0.iter().collect();
        by_depth.sort_by_key(|(node, _)| node.matches('/').count());
        for (node, document) in by_depth {
            if !nodes::is_array(document) {
                hierarchy.add_group(node, document);
                continue;
            }
            let in_document = |error: Error| error.in_file(document_path(root, node));
            let Axes { shape, dimension_names } = Axes::parse(document).map_err(in_document)?;
            let given = dimension_names.unwrap_or_else(|| vec![None; shape.len()]);
            let names: Vec<String> =
                given.into_iter().enumerate().map(|(axis, name)| name.unwrap_or(format!("dim_{axis}"))).collect();
            let is_unlimited = |name: &String| Some(name.as_str()) == unlimited;
            // A store that is one array has no other name for it.
            let stem = || root.file_stem().map_or("array".into(), |stem| stem.to_string_lossy().into_owned());
            let name = if node.is_empty() { stem() } else { node.clone() };

            if names.iter().skip(1).any(is_unlimited) {
                hierarchy.obstacle = Some(unsupported(format!("{name:?} does not have the unlimited dimension first")));
            }
            let mut array = match Array::parse(&name, &shape, document) {
                Ok(array) => array,
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    if names.iter().any(is_unlimited) {
                        hierarchy.obstacle = Some(error.clone().context(format_args!("{name:?} would have to grow")));
                    }
                    hierarchy.schema.unreadable.push(Unreadable { name, cause: error.cause().into() });
                    continue;
                }
                Err(error) => return Err(in_document(error)),
            };
            for (axis, (dimension, &length)) in names.iter().zip(&shape).enumerate() {
                let length = (axis > 0 || !is_unlimited(dimension)).then_some(length);
                array.variable.dimensions.push(dimensions.name_for(&name, dimension, length));
                array.variable.lengths.push(length);
            }
            lengths.extend(array.variable.has_steps().then(|| (node.as_str(), shape[0])));
            hierarchy.schema.variables.push(array.variable.clone());
            hierarchy.arrays.push((node.clone(), array));
        }

        if let (None, Some(wanted), []) = (named_unlimited, wanted_unlimited, &lengths[..]) {
            return Err(Error::invalid(format!("no array has {wanted:?} as its first dimension")).in_file(root));
        }
        hierarchy.steps = lengths.iter().map(|(_, length)| *length).min().unwrap_or(0);
        hierarchy.uneven_steps = check_even(nodes, &lengths, named_unlimited.is_some()).err();
        hierarchy.schema.dimensions = dimensions.in_order;
        Ok(hierarchy)
    }

    fn add_group(&mut self, node: &str, document: &Object) {
        let object = document.get("attributes").and_then(|attributes| attributes.as_object());
        let mut attributes = object.map_or(Attributes::default(), |object| values::attributes_from_json(object, None));
        if node.is_empty() {
            attributes.0.retain(|(name, _)| name != UNLIMITED_ATTRIBUTE);
            self.schema.attributes = attributes;
        } else {
            self.schema.groups.push(Group { name: node.into(), attributes });
        }
    }
}

/// Checks that all arrays have the same steps, given each one's node and length.
///
/// A crash during a sync can leave their lengths unequal. The root's copies are then still equal, because the root is
/// written in one piece. Any other difference was made by somebody else, and cutting it away would lose their data.
fn check_even(nodes: &Nodes, lengths: &[(&str, u64)], is_kept_by_fcoll: bool) -> Result<()> {
    let by_length = |(_, length): &&(&str, u64)| *length;
    let (Some(shortest), Some(longest)) = (lengths.iter().min_by_key(by_length), lengths.iter().max_by_key(by_length))
    else {
        return Ok(());
    };
    let copied_length = |node: &str| nodes.consolidated(node).and_then(|copy| copy["shape"][0].as_u64());
    let are_copies_equal = lengths.iter().all(|(node, _)| {
        let copied = copied_length(node);
        copied == copied_length(shortest.0) && [Some(shortest.1), Some(longest.1)].contains(&copied)
    });
    if shortest.1 == longest.1 || (is_kept_by_fcoll && are_copies_equal) {
        return Ok(());
    }
    Err(damaged(format!("{:?} has {} steps, but {:?} has {}", shortest.0, shortest.1, longest.0, longest.1)))
}

/// Zarr's dimensions are only names that arrays give their axes, and two arrays can mean different things by one.
struct Dimensions {
    in_order: Vec<Dimension>,
    lengths: HashMap<String, Option<u64>>,
}

impl Dimensions {
    fn new(unlimited: Option<&str>) -> Self {
        let mut dimensions = Self { in_order: Vec::new(), lengths: HashMap::new() };
        if let Some(name) = unlimited {
            dimensions.name_for("", name, None);
        }
        dimensions
    }

    /// The dimension's own name unless that has another length; then it is qualified by the group, or by the array.
    fn name_for(&mut self, array: &str, name: &str, length: Option<u64>) -> String {
        let group = split_name(array).0;
        let in_group = (!group.is_empty()).then(|| format!("{group}/{name}"));
        let in_array =
            (1..).map(|turn| if turn == 1 { format!("{array}/{name}") } else { format!("{array}/{name}_{turn}") });
        let mut candidates = [name.to_owned()].into_iter().chain(in_group).chain(in_array);
        let is_free = |candidate: &String| self.lengths.get(candidate).is_none_or(|taken| *taken == length);
        let chosen = candidates.find(is_free).expect("the candidates never end");
        if self.lengths.insert(chosen.clone(), length).is_none() {
            self.in_order.push(Dimension { name: chosen.clone(), length });
        }
        chosen
    }
}
