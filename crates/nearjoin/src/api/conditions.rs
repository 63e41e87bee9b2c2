//! The methods by which every join on distance says which pairs may match.

macro_rules! conditions {
    () => {
        /// Matches only rows whose keys are equal, as in an [`EquiJoin`](crate::EquiJoin). A self-join gives its keys twice.
        pub fn by(mut self, left: &[$crate::data::Column<'a>], right: &[$crate::data::Column<'a>]) -> Self {
            self.request.keys = Some([left.to_vec(), right.to_vec()]);
            self
        }

        /// Matches only rows whose keys differ. A null key matches nothing. A self-join gives its keys twice.
        pub fn not_by(
            mut self,
            left: &[$crate::data::Column<'a>],
            right: &[$crate::data::Column<'a>],
        ) -> Self {
            self.request.conditions.not_by = Some([left.to_vec(), right.to_vec()]);
            self
        }

        /// Matches only rows whose numbers, or whose times, differ by at most `width`. A null or NaN matches nothing. A self-join
        /// gives its column twice, and each call adds a condition.
        pub fn within(
            mut self,
            left: $crate::data::Column<'a>,
            right: $crate::data::Column<'a>,
            width: impl Into<$crate::execute::Width>,
        ) -> Self {
            self.request.conditions.windows.push(([left, right], width.into()));
            self
        }

        /// Sets all of those at once, and any radii. It serves the command and the Python package, and is no part of the public
        /// interface.
        #[doc(hidden)]
        pub fn conditions(
            mut self,
            keys: Option<[Vec<$crate::data::Column<'a>>; 2]>,
            others: $crate::execute::Conditions<'a>,
        ) -> Self {
            (self.request.keys, self.request.conditions) = (keys, others);
            self
        }
    };
}

pub(super) use conditions;
