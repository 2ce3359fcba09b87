// How the report's tables write the forecast and the outcome of a number.
const forecastText = amounts;
const outcomeText = amounts;
