// eslint-scope searches an array for every name declared, which is quadratic in a long script.
import * as scopes from "eslint-scope";

// This only feeds getDeclaredVariables(), which no rule calls.
Object.assign((scopes as unknown as { Scope: typeof Object }).Scope.prototype, { __addDeclaredVariablesOfNode() {} });

export const { analyze } = scopes;
