//! The OpenAPI document, made from the table of routes and the types that they take and give.

use std::sync::LazyLock;

use axum::http::{Method, header};
use axum::response::IntoResponse;
use deja_model::{Attachment, Attrs, Filter, Timestamp};
use utoipa::openapi::path::{HttpMethod, OperationBuilder, ParameterBuilder, ParameterIn};
use utoipa::openapi::request_body::RequestBodyBuilder;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{
    ArrayBuilder, Components, Content, Info, OpenApi, Paths, Ref, RefOr, Required, ResponseBuilder,
    Schema,
};
use utoipa::{IntoParams, PartialSchema, ToSchema};

use super::problem::Refusal;
use super::routes::{self, Route};

/// What is said about one route.
#[derive(Default)]
pub(super) struct Doc {
    operation: OperationBuilder,
    schemas: Vec<(String, RefOr<Schema>)>,
    has_body: bool,
    /// The schema of its errors, if they are plain JSON and not problem documents.
    error: Option<Ref>,
}

impl Doc {
    fn name<T: ToSchema>(&mut self) -> Ref {
        self.schemas.push((T::name().into(), T::schema()));
        T::schemas(&mut self.schemas);
        Ref::from_schema_name(T::name())
    }

    fn answer(
        mut self,
        status: &str,
        description: &str,
        content_type: &str,
        schema: Option<RefOr<Schema>>,
    ) -> Self {
        self.operation = self.operation.response(
            status,
            ResponseBuilder::new()
                .description(description)
                .content(content_type, Content::new(schema)),
        );
        Self { has_body: true, ..self }
    }
}

impl Route {
    fn document(self, change: impl FnOnce(Doc) -> Doc) -> Self {
        Self { doc: change(self.doc), ..self }
    }

    fn describe(self, change: impl FnOnce(OperationBuilder) -> OperationBuilder) -> Self {
        self.document(|doc| Doc { operation: change(doc.operation), ..doc })
    }

    pub(super) fn does(self, summary: &str) -> Self {
        self.describe(|operation| operation.summary(Some(summary)))
    }

    pub(super) fn asks<P: IntoParams>(self) -> Self {
        self.describe(|operation| operation.parameters(Some(P::into_params(|| None))))
    }

    pub(super) fn takes<T: ToSchema>(self) -> Self {
        self.with_body::<T>(Required::True)
    }

    pub(super) fn may_take<T: ToSchema>(self) -> Self {
        self.with_body::<T>(Required::False)
    }

    fn with_body<T: ToSchema>(mut self, required: Required) -> Self {
        let body = RequestBodyBuilder::new()
            .content("application/json", Content::new(Some(self.doc.name::<T>())))
            .required(Some(required));
        self.describe(|operation| operation.request_body(Some(body.build())))
    }

    pub(super) fn gives<T: ToSchema>(mut self) -> Self {
        let schema = self.doc.name::<T>();
        self.document(|doc| {
            doc.answer("200", "Done, and durable.", "application/json", Some(schema.into()))
        })
    }

    pub(super) fn fails_with<T: ToSchema>(mut self) -> Self {
        self.doc.error = Some(self.doc.name::<T>());
        self
    }

    pub(super) fn lists<T: ToSchema>(mut self) -> Self {
        let schema = ArrayBuilder::new().items(self.doc.name::<T>());
        self.document(|doc| doc.answer("200", "The list.", "application/json", Some(schema.into())))
    }

    pub(super) fn sends(self, content_type: &str) -> Self {
        self.document(|doc| doc.answer("200", "The content.", content_type, None))
    }
}

fn build() -> OpenApi {
    let (mut paths, mut components) = (Paths::new(), Components::new());
    for Route { method, path, policy, mut doc, .. } in
        routes::all().into_iter().filter(|route| route.path.starts_with("/v1/"))
    {
        let (error_type, problem) = match doc.error.take() {
            Some(own) => ("application/json", own),
            None => ("application/problem+json", doc.name::<ProblemDocument>()),
        };
        if !doc.has_body {
            doc.operation = doc
                .operation
                .response("204", ResponseBuilder::new().description("Done, and durable."));
        }
        let Doc { mut operation, schemas, .. } = doc.answer(
            "default",
            "Why not. After 503 it may be sent again.",
            error_type,
            Some(problem.into()),
        );
        for name in path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')) {
            operation = operation.parameter(
                ParameterBuilder::new()
                    .name(name)
                    .parameter_in(ParameterIn::Path)
                    .required(Required::True)
                    .schema(Some(String::schema())),
            );
        }
        let words =
            path.split(|c: char| !c.is_alphanumeric()).filter(|word| !matches!(*word, "" | "v1"));
        let id = words.fold(method.as_str().to_lowercase(), |id, word| format!("{id}_{word}"));
        let needs = format!("With tokens, it needs the right `{:?}`.", policy.right)
            .to_lowercase()
            .replacen('w', "W", 1);
        let method = match method {
            Method::GET => HttpMethod::Get,
            Method::PUT => HttpMethod::Put,
            Method::DELETE => HttpMethod::Delete,
            _ => HttpMethod::Post,
        };
        paths.add_path_operation(
            path,
            vec![method],
            operation.operation_id(Some(id)).description(Some(needs)),
        );
        components.schemas.extend(schemas);
    }
    components
        .add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    let mut document = OpenApi::new(Info::new("deja", env!("CARGO_PKG_VERSION")), paths);
    document.components = Some(components);
    document.security =
        Some(vec![SecurityRequirement::default(), SecurityRequirement::new("token", [""; 0])]);
    document
}

pub(super) async fn serve() -> impl IntoResponse {
    static DOCUMENT: LazyLock<String> = LazyLock::new(|| build().to_json().unwrap_or_default());
    ([(header::CONTENT_TYPE, "application/json")], DOCUMENT.as_str())
}

/// An RFC 9457 problem document.
#[derive(serde::Serialize, ToSchema)]
#[schema(as = Problem)]
pub(super) struct ProblemDocument {
    #[serde(rename = "type")]
    pub(super) kind: &'static str,
    pub(super) title: &'static str,
    pub(super) status: u16,
    /// What went wrong, and what to do.
    pub(super) detail: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) refused: Vec<Refusal>,
}

/// The inputs as they are written. Their reader is more lenient than serde, so these only describe them.
#[expect(dead_code, reason = "only their schemas are used")]
pub(super) mod wire {
    use super::*;

    /// One input or a list of them. JSON Lines, plain lines and other tools' formats are read too.
    #[derive(ToSchema)]
    #[serde(untagged)]
    pub(in crate::http) enum Inputs {
        One(Box<Input>),
        Many(Vec<Input>),
    }

    /// An event or, with the type `deja.fact`, a fact. It needs `text` or `title`.
    #[derive(ToSchema)]
    pub(in crate::http) struct Input {
        r#type: Option<String>,
        id: Option<String>,
        time: Option<Timestamp>,
        source: Option<String>,
        subject: Option<String>,
        scope: Option<String>,
        title: Option<String>,
        text: Option<String>,
        attrs: Option<Attrs>,
        /// For a fact, the matter that it settles. It replaces the fact with that key in its scope.
        key: Option<String>,
        /// For a fact, the facts that it replaces.
        replaces: Option<Vec<Reference>>,
        /// For a fact, whether it is a standing rule, which every context of its scope includes.
        always: Option<bool>,
        used: Option<Vec<Reference>>,
        resolves: Option<Reference>,
        media: Option<Vec<Attachment>>,
        #[schema(maximum = 1000)]
        limit: Option<u32>,
    }

    /// The id of an input or a memory, or an input's id with its source.
    #[derive(ToSchema)]
    #[serde(untagged)]
    enum Reference {
        Id(String),
        Sourced { source: String, id: String },
    }

    /// What to recall.
    #[derive(ToSchema)]
    pub(in crate::http) struct Query {
        text: String,
        scope: Option<String>,
        /// Several scopes, to search together.
        scopes: Option<Vec<String>>,
        #[schema(maximum = 1000)]
        limit: Option<u32>,
        filter: Option<Filter>,
        as_of: Option<Timestamp>,
        explain: Option<bool>,
    }

    /// What helped with the input `about`. It needs `helped`, `misled`, `withdrawn` or `note`.
    #[derive(ToSchema)]
    pub(in crate::http) struct Feedback {
        about: Option<Reference>,
        helped: Option<Vec<Reference>>,
        misled: Option<Vec<Reference>>,
        /// What the sender takes back their verdict on.
        withdrawn: Option<Vec<Reference>>,
        note: Option<String>,
        scope: Option<String>,
    }

    /// OTLP's `ExportLogsServiceRequest` or its answer. Protobuf is read too.
    #[derive(ToSchema)]
    #[schema(value_type = Object)]
    pub(in crate::http) struct Otlp(());
}
