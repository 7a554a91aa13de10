// Swagger UI, with forms that start empty.
//
// By default "Try it out" generates and sends a sample value for every field (start=0, end=1, a file named "string"),
// which produces a wrong result with status 200.

import { loadSessionKey, takeKeyFromUrl } from "../common/key-storage.js";

const apiKey = takeKeyFromUrl() ?? loadSessionKey();
const spec = await (await fetch("openapi.json")).json();

const getFormSchema = (operation) => operation.requestBody?.content["multipart/form-data"]?.schema;
const getEmptyValue = (type) => (type === "array" ? [] : "");

/** Sort the file fields of `formSchema` before its optional settings. `ignore` counts as a setting. */
function sortFileFieldsFirst(formSchema) {
  const isFileField = ([name, field]) => name !== "ignore" && (field.items ?? field).format === "binary";
  const sortedFields = Object.entries(formSchema.properties).toSorted((left, right) => isFileField(right) - isFileField(left));
  formSchema.properties = Object.fromEntries(sortedFields);
}

/** Return the values for the Reset button. It cannot clear a single-file input, so those fields are omitted. */
function getResetValues(_state, path, method) {
  const fields = Object.entries(getFormSchema(spec.paths[path][method])?.properties ?? {});
  const resettableFields = fields.filter(([, field]) => field.format !== "binary");
  return JSON.stringify(Object.fromEntries(resettableFields.map(([name, field]) => [name, getEmptyValue(field.type)])));
}

const createEmptyFormsPlugin = () => ({
  // Runs after Swagger UI has installed its sample generator for OpenAPI 3.1.
  afterLoad({ fn }) {
    const { getSampleSchema } = fn;
    // `mediaType` is false for a form field, and a string for a response example.
    fn.getSampleSchema = (schema, mediaType, ...rest) =>
      mediaType === false ? getEmptyValue(schema.get("type")) : getSampleSchema(schema, mediaType, ...rest);
  },
  statePlugins: { oas3: { wrapSelectors: { selectDefaultRequestBodyValue: () => getResetValues } } },
  wrapComponents: {
    // Hide "Send empty value": the server treats an empty field as absent.
    ParameterIncludeEmpty: () => () => null,
    // An empty field does not show its default, so add it as text.
    JsonSchemaForm: (Field, { React }) => (props) => {
      const defaultValue = props.schema?.get?.("default") ?? "";
      const showDefault = props.dispatchInitialValue && defaultValue !== "" && typeof defaultValue !== "object";
      const defaultLabel = showDefault && React.createElement("p", null, `Default: ${defaultValue}`);
      return React.createElement("div", null, React.createElement(Field, props), defaultLabel);
    },
  },
});

Object.values(spec.paths).flatMap(Object.values).map(getFormSchema).filter(Boolean).forEach(sortFileFieldsFirst);
const swaggerUi = SwaggerUIBundle({
  spec,
  dom_id: "#docs",
  deepLinking: true,
  validatorUrl: null, // The validator badge would be loaded from another host.
  plugins: [createEmptyFormsPlugin],
  onComplete() {
    if (!apiKey) return;
    for (const schemeName of Object.keys(spec.components.securitySchemes)) swaggerUi.preauthorizeApiKey(schemeName, apiKey);
  },
});
