// How the report's tables write the forecast and the outcome of an event.
const forecastText = percent;
const outcomeText = (outcome) => (outcome ? "happened" : "did not");
