// How the report's tables write the forecast and the outcome of an event.
const forecastText = (probability) => `${(100 * probability).toFixed(1)}%`;
const outcomeText = (outcome) => (outcome ? "happened" : "did not");
