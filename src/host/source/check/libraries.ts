// acorn and eslint-scope each search an array for every name declared, which is quadratic in a long script.
// Both changes are only about speed, and both stay in the checker's thread.
import { Parser } from "acorn";
import * as scopes from "eslint-scope";

class Names extends Array<string> {
  private readonly positions = new Map<string, number>();

  override push(name: string): number {
    if (!this.positions.has(name)) this.positions.set(name, this.length);
    return super.push(name);
  }

  override indexOf(name: string): number {
    return this.positions.get(name) ?? -1;
  }
}

const Internals = Parser as unknown as new () => { currentScope(): object };
const { enterScope } = Parser.prototype as unknown as { enterScope(flags: number): void };

export const LinearParser = class extends Internals {
  enterScope(flags: number): void {
    enterScope.call(this, flags);
    Object.assign(this.currentScope(), { var: new Names(), lexical: new Names(), functions: new Names() });
  }
} as unknown as typeof Parser;

// This only feeds getDeclaredVariables(), which no rule calls.
Object.assign((scopes as unknown as { Scope: typeof Object }).Scope.prototype, { __addDeclaredVariablesOfNode() {} });

export const { analyze } = scopes;
