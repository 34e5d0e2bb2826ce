// Renders a form from the JSON Schema of a flat object.

import { createElement, renderVerbatim } from "./dom.js";

/** @import { Schema } from "./types.js" */
/** @typedef {{ control: HTMLInputElement | HTMLSelectElement, readValue: () => unknown }} Field */

/**
 * @param {Schema} schema
 * @param {(values: Record<string, unknown>) => void} onSubmit The value of an empty field is `undefined`.
 * @param {boolean} isSecret Whether text fields mask their input.
 */
export function renderForm(schema, onSubmit, isSecret = false) {
  const fields = Object.entries(schema.properties ?? {}).map(([name, property]) => {
    const { control, readValue } = createField(property, isSecret);
    // In HTML, a required checkbox must be checked, but `false` is a valid value here.
    control.required = control.type !== "checkbox" && Boolean(schema.required?.includes(name));
    const description = property.description && createElement("small", "", renderVerbatim(property.description));
    return { name, readValue, label: createElement("label", "", renderVerbatim(property.title ?? name), control, description) };
  });
  const form = createElement("form", "choices", fields.map(({ label }) => label), createElement("button", "primary", "Submit"));
  form.onsubmit = (event) => {
    event.preventDefault();
    onSubmit(Object.fromEntries(fields.map(({ name, readValue }) => [name, readValue()])));
  };
  return form;
}

/**
 * @param {Schema} property
 * @param {boolean} isSecret
 * @returns {Field}
 */
function createField(property, isSecret) {
  const { type, minimum, maximum } = property;
  const choices = getChoices(property.items ?? property);
  if (choices) return createSelectField(choices, type === "array", [property.default].flat());

  const control = createElement("input");
  if (type === "boolean") {
    Object.assign(control, { type: "checkbox", checked: property.default === true });
    return { control, readValue: () => control.checked };
  }
  const isNumeric = type === "number" || type === "integer";
  const limits = { min: minimum ?? "", max: maximum ?? "", step: type === "integer" ? 1 : "any" };
  Object.assign(control, isNumeric ? { type: "number", ...limits } : { type: isSecret ? "password" : "text" });
  Object.assign(control, { value: property.default ?? "", autocomplete: "off", autocapitalize: "off" });
  return { control, readValue: () => (control.value === "" ? undefined : isNumeric ? control.valueAsNumber : control.value) };
}

/**
 * @param {Schema} property
 * @returns {Schema[] | undefined} `undefined` if `property` is not an enumeration.
 */
function getChoices({ enum: values, enumNames, oneOf, anyOf }) {
  return values?.map((value, index) => ({ const: value, title: enumNames?.[index] })) ?? oneOf ?? anyOf;
}

/**
 * @param {Schema[]} choices
 * @param {boolean} isMultiple
 * @param {unknown[]} defaultValues
 * @returns {Field}
 */
function createSelectField(choices, isMultiple, defaultValues) {
  const control = Object.assign(createElement("select"), { multiple: isMultiple });
  if (!isMultiple) control.add(new Option("", ""));
  const options = choices.map((choice) => createElement("option", "", String(choice.title ?? choice.const)));
  options.forEach((option, index) => {
    control.add(option);
    option.selected = defaultValues.includes(choices[index].const);
  });
  const getSelectedValues = () => choices.filter((_, index) => options[index].selected).map((choice) => choice.const);
  return { control, readValue: () => (isMultiple ? getSelectedValues() : getSelectedValues().at(0)) };
}
