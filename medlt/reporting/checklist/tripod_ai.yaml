# The items are those of table 2 in the source below, under CC BY 4.0, without its footnote marks.
# `facts` names the entries of `facts_of` that answer an item, and `authors` what a run cannot know of it.
# An item that is only a text is wholly the authors'. One with `only: development` does not apply to an evaluation alone.
title: TRIPOD+AI
source: >-
  Collins GS, Moons KGM, Dhiman P, et al. TRIPOD+AI statement: updated guidance for reporting clinical prediction
  models that use regression or machine learning methods. BMJ 2024;385:e078378. doi:10.1136/bmj-2023-078378. The items
  are reproduced under CC BY 4.0 (creativecommons.org/licenses/by/4.0), with the footnotes left out and answers added.
sections:
  Title and abstract:
    "1":
      text: Identify the study as developing or evaluating the performance of a multivariable prediction model, the target population, and the outcome to be predicted
      facts: [study]
      authors: say so in the title, with the population and the outcome
    "2": See TRIPOD+AI for Abstracts checklist
  Introduction:
    3a:
      text: Explain the healthcare context (including whether diagnostic or prognostic) and rationale for developing or evaluating the prediction model, including references to existing models
    3b:
      text: Describe the target population and the intended purpose of the prediction model in the context of the care pathway, including its intended users (eg, healthcare professionals, patients, public)
    3c:
      text: Describe any known health inequalities between sociodemographic groups
    "4":
      text: Specify the study objectives, including whether the study describes the development or validation of a prediction model (or both)
      facts: [study]
      authors: state the objectives
  Methods:
    5a:
      text: Describe the sources of data separately for the development and evaluation datasets (eg, randomised trial, cohort, routine care or registry data), the rationale for using these data, and representativeness of the data
      facts: [source]
      authors: state how the data was collected, why it was chosen and whom it represents
    5b:
      text: Specify the dates of the collected participant data, including start and end of participant accrual; and, if applicable, end of follow-up
    6a:
      text: Specify key elements of the study setting (eg, primary care, secondary care, general population) including the number and location of centres
    6b:
      text: Describe the eligibility criteria for study participants
    6c:
      text: Give details of any treatments received, and how they were handled during model development or evaluation, if relevant
    "7":
      text: Describe any data pre-processing and quality checking, including whether this was similar across relevant sociodemographic groups
      facts: [pixels, preparation]
      authors: add any processing before medlt read the images
    8a:
      text: Clearly define the outcome that is being predicted and the time horizon, including how and when assessed, the rationale for choosing this outcome, and whether the method of outcome assessment is consistent across sociodemographic groups
      facts: [outcome, labelling]
      authors: state how and when it was assessed, why, and whether alike in all groups
    8b:
      text: If outcome assessment requires subjective interpretation, describe the qualifications and demographic characteristics of the outcome assessors
    8c:
      text: Report any actions to blind assessment of the outcome to be predicted
    9a:
      text: Describe the choice of initial predictors (eg, literature, previous models, all available predictors) and any pre-selection of predictors before model building
      only: development
      facts: [predictors]
    9b:
      text: Clearly define all predictors, including how and when they were measured (and any actions to blind assessment of predictors for the outcome and other predictors)
      facts: [predictors]
      authors: state how and when the images were taken
    9c:
      text: If predictor measurement requires subjective interpretation, describe the qualifications and demographic characteristics of the predictor assessors
    "10":
      text: Explain how the study size was arrived at (separately for development and evaluation), and justify that the study size was sufficient to answer the research question. Include details of any sample size calculation
      facts: [sizes, few_cases]
      authors: explain and justify the size
    "11":
      text: Describe how missing data were handled. Provide reasons for omitting any data
      facts: [missing, exclusions]
      authors: add what was omitted before medlt read the data
    12a:
      text: Describe how the data were used (eg, for development and evaluation of model performance) in the analysis, including whether the data were partitioned, considering any sample size requirements
      only: development
      facts: [partition, held_out, disjoint]
    12b:
      text: Depending on the type of model, describe how predictors were handled in the analyses (functional form, rescaling, transformation, or any standardisation)
      only: development
      facts: [pixels]
    12c:
      text: Specify the type of model, rationale, all model building steps, including any hyperparameter tuning, and method for internal validation
      only: development
      facts: [training]
      authors: give the rationale, and all other settings that were tried
    12d:
      text: Describe if and how any heterogeneity in estimates of model parameter values and model performance was handled and quantified across clusters (eg, hospitals, countries). See TRIPOD-Cluster for additional considerations
      facts: [subgroups]
      authors: say whether the cases came from several centres, and how that was handled
    12e:
      text: Specify all measures and plots used (and their rationale) to evaluate model performance (eg, discrimination, calibration, clinical utility) and, if relevant, to compare multiple models
      facts: [measures, uncertainty]
      authors: name the primary measure, and say why
    12f:
      text: Describe any model updating (eg, recalibration) arising from the model evaluation, either overall or for particular sociodemographic groups or settings
      facts: [updating]
    12g:
      text: For model evaluation, describe how the model predictions were calculated (eg, formula, code, object, application programming interface)
      facts: [calculation]
    "13":
      text: If class imbalance methods were used, state why and how this was done, and any subsequent methods to recalibrate the model or the model predictions
      facts: [imbalance]
    "14":
      text: Describe any approaches that were used to address model fairness and their rationale
      facts: [subgroups]
      authors: state any other approach, and the rationale
    "15":
      text: Specify the output of the prediction model (eg, probabilities, classification). Provide details and rationale for any classification and how the thresholds were identified
      only: development
      facts: [output]
      authors: give the clinical reason for the target
    "16":
      text: Identify any differences between the development and evaluation data in healthcare setting, eligibility criteria, outcome, and predictors
      facts: [external, characteristics]
      authors: state any difference in setting, eligibility, reference standard or devices
    "17": Name the institutional research board or ethics committee that approved the study and describe the participant informed consent or the ethics committee waiver of informed consent
  Open science:
    18a:
      text: Give the source of funding and the role of the funders for the present study
    18b:
      text: Declare any conflicts of interest and financial disclosures for all authors
    18c:
      text: Indicate where the study protocol can be accessed or state that a protocol was not prepared
    18d:
      text: Provide registration information for the study, including register name and registration number, or state that the study was not registered
    18e:
      text: Provide details of the availability of the study data
      facts: [licence]
      authors: say whether and where the data can be had
    18f:
      text: Provide details of the availability of the analytical code
      facts: [software, settings]
      authors: say where these, and any code of your own, can be had
  Patient and public involvement:
    "19": Provide details of any patient and public involvement during the design, conduct, reporting, interpretation, or dissemination of the study or state no involvement
  Results:
    20a:
      text: Describe the flow of participants through the study, including the number of participants with and without the outcome and, if applicable, a summary of the follow-up time. A diagram may be helpful
      facts: [flow]
      authors: add any steps before medlt read the data
    20b:
      text: Report the characteristics overall and, where applicable, for each data source or setting, including the key dates, key predictors (including demographics), treatments received, sample size, number of outcome events, follow-up time, and amount of missing data. A table may be helpful. Report any differences across key demographic groups
      facts: [characteristics]
      authors: add key dates, and what the table lacks
    20c:
      text: For model evaluation, show a comparison with the development data of the distribution of important predictors (demographics, predictors, and outcome)
      facts: [parts_compared]
    "21":
      text: Specify the number of participants and outcome events in each analysis (eg, for model development, hyperparameter tuning, model evaluation)
      facts: [sizes, flow]
    "22":
      text: Provide details of the full prediction model (eg, formula, code, object, application programming interface) to allow predictions in new individuals and to enable third party evaluation and implementation, including any restrictions to access or reuse (eg, freely available, proprietary)
      only: development
      facts: [stored_model]
      authors: say where the model can be had, and on what terms
    23a:
      text: Report model performance estimates with confidence intervals, including for any key subgroups (eg, sociodemographic). Consider plots to aid presentation
      facts: [performance, subgroups]
    23b:
      text: If examined, report results of any heterogeneity in model performance across clusters. See TRIPOD-Cluster for additional details
      facts: [subgroups]
      authors: say which of these, if any, are centres
    "24":
      text: Report the results from any model updating, including the updated model and subsequent performance
      facts: [updating]
  Discussion:
    "25": Give an overall interpretation of the main results, including issues of fairness in the context of the objectives and previous studies
    "26":
      text: Discuss any limitations of the study (such as a non-representative sample, sample size, overfitting, missing data) and their effects on any biases, statistical uncertainty, and generalisability
      facts: [limitations, few_cases]
      authors: discuss these and all other limitations
    27a:
      text: Describe how poor quality or unavailable input data (eg, predictor values) should be assessed and handled when implementing the prediction model
      only: development
    27b:
      text: Specify whether users will be required to interact in the handling of the input data or use of the model, and what level of expertise is required of users
      only: development
    27c:
      text: Discuss any next steps for future research, with a specific view to applicability and generalisability of the model
